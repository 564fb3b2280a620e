-- What a search for missed mentions has learned, so that the next one reads less and starts in the right place.
CREATE TABLE quiet (
    -- Hashes, so that nothing is stored of a conversation without a mention. The first covers the admission settings too.
    account      INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    -- It had no open mention from the time `since` through the message at this place. Null if that is not known.
    latest       INTEGER,
    since        INTEGER NOT NULL,
    -- The time of its newest message that was seen.
    active_at    INTEGER NOT NULL,
    looked_at    INTEGER NOT NULL,
    PRIMARY KEY (account, conversation)
) WITHOUT ROWID;
