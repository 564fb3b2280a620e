-- One row.
CREATE TABLE threadmend_store (
    schema integer NOT NULL,
    -- It grows with each change to the daemons or to what they hold.
    roster bigint NOT NULL
);
INSERT INTO threadmend_store VALUES (1, 0);

-- What a data folder would hold, by the path that it would have there.
CREATE TABLE threadmend_files (
    -- Random. Its bytes only grow: other content is another row.
    edition bigint PRIMARY KEY,
    -- Null once it is removed. The row stays for a day, so that every daemon learns of that.
    name text COLLATE "C" UNIQUE,
    -- The first line, if that is short.
    head bytea,
    len bigint NOT NULL DEFAULT 0,
    written_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- The transaction that changed the row last. Daemons ask for what their last snapshot lacked.
    changed bigint NOT NULL DEFAULT txid_current()
);
CREATE INDEX ON threadmend_files (changed);
CREATE INDEX ON threadmend_files (written_at) WHERE name IS NULL;

CREATE TABLE threadmend_chunks (
    edition bigint NOT NULL,
    start bigint NOT NULL,
    bytes bytea NOT NULL,
    PRIMARY KEY (edition, start)
);

CREATE TABLE threadmend_daemons (
    id text PRIMARY KEY,
    url text NOT NULL,
    -- What the other daemons show it when they pass a call on.
    secret text NOT NULL,
    alive_until timestamptz NOT NULL
);

CREATE TABLE threadmend_holders (
    account text PRIMARY KEY,
    daemon text NOT NULL REFERENCES threadmend_daemons ON DELETE CASCADE,
    tenure bigint GENERATED ALWAYS AS IDENTITY
);

-- Sign-ins, and claims on summaries.
CREATE TABLE threadmend_flags (
    name text PRIMARY KEY,
    until timestamptz NOT NULL
);
