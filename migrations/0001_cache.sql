-- Nothing here is truth: every row can be lost, and a watermark is checked against its transcript before use.

CREATE TABLE watermarks (
    session_id TEXT PRIMARY KEY,
    -- The platform id up to which the thread has been walked; empty before the first complete walk.
    cursor     TEXT NOT NULL,
    -- JSON: counts, the transcript's position, and a walk that was cut short.
    state      TEXT NOT NULL,
    digest     TEXT NOT NULL
);

CREATE TABLE syncs (
    session_id TEXT PRIMARY KEY,
    -- JSON: the status and reason of the last sync, and when it ran.
    state      TEXT NOT NULL
);

-- A Retry-After that the next process must obey too.
CREATE TABLE pauses (
    account TEXT NOT NULL,
    route   TEXT NOT NULL,
    until   INTEGER NOT NULL,
    PRIMARY KEY (account, route)
);
