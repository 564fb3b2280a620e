-- The first release's watermarks do not say which messages were newest, so they are dropped. Each
-- session then costs one full walk.
DROP TABLE watermarks;
DROP TABLE syncs;

CREATE TABLE watermarks (
    session_id TEXT PRIMARY KEY,
    -- The platform id up to which the thread has been walked; empty before the first complete walk.
    cursor     TEXT NOT NULL,
    -- JSON: counts, the newest messages, the transcript's checkpoint, and a walk that was cut short.
    state      TEXT NOT NULL,
    checksum   TEXT NOT NULL,
    -- JSON: the status and reason of the last sync, and when it ran.
    last_sync  TEXT
);

-- An event has named a changed message, and no walk has been there since.
CREATE TABLE hints (
    session_id TEXT PRIMARY KEY,
    -- Their places in the platform's order, each as 20 digits, with spaces between.
    place      TEXT NOT NULL,
    token      INTEGER NOT NULL
);

-- An account whose token was refused, or was said to be revoked.
CREATE TABLE account_troubles (
    account TEXT PRIMARY KEY,
    -- JSON. It has a hash of the token, since a new token ends the trouble.
    trouble TEXT NOT NULL
);
