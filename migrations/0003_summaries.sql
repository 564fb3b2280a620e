-- What the daemon needs to know of a session at its start, so that it need not read the transcript.
CREATE TABLE summaries (
    session_id TEXT PRIMARY KEY,
    -- JSON. It is believed only while the transcript has the size, inode and change time that it names.
    summary    TEXT NOT NULL
) WITHOUT ROWID;
