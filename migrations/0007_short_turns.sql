-- The last day's turns whose read was not complete. A turn that fails leaves nothing in a transcript.
CREATE TABLE short_turns (
    at INTEGER NOT NULL,
    thread TEXT NOT NULL,
    session_key TEXT NOT NULL,
    trigger_id TEXT,
    -- JSON.
    reason TEXT NOT NULL
);
CREATE INDEX short_turns_by_time ON short_turns (at);
