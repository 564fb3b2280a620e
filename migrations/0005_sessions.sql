DROP TABLE summaries;

-- What the scheduler and the list of missed mentions need of a session, so that they need not read its transcript.
CREATE TABLE sessions (
    session_id      TEXT PRIMARY KEY,
    -- The row is believed only while the transcript has this version.
    version         INTEGER NOT NULL,
    -- The hash of a checkpoint that the transcript passes through: that of the watermark.
    chain           INTEGER NOT NULL,
    own_posts       INTEGER NOT NULL,
    created         INTEGER NOT NULL,
    active_at       INTEGER NOT NULL,
    container       TEXT,
    awaits_download INTEGER NOT NULL,
    -- The time of its newest mention of the bot that is not answered.
    unanswered_at   INTEGER
) WITHOUT ROWID;
