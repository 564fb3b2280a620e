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

-- Every call runs the statements below, and planning them takes longer than running them. A function
-- keeps its plan, even behind a pooler. The settings make that plan fit a store of any size.

-- The files that a snapshot lacked, or with nulls all that there are. Each row also has the store's own
-- row and the snapshot in which it was read. There is at least one row.
CREATE FUNCTION threadmend_changes(first_unseen bigint, running bigint[])
RETURNS TABLE (
    schema integer, roster bigint, snapshot text, life text, now bigint,
    edition bigint, name text, head bytea, len bigint, written bigint
)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT schema, roster, txid_current_snapshot()::text,
           pg_postmaster_start_time() || ' ' || store.tableoid,
           (date_part('epoch', statement_timestamp()) * 1e3)::bigint,
           edition, name COLLATE "default", head, len, (date_part('epoch', written_at) * 1e6)::bigint
    FROM threadmend_store AS store LEFT JOIN (
        SELECT * FROM threadmend_files WHERE first_unseen IS NULL AND name IS NOT NULL
        UNION ALL
        -- The upper bound leaves out rows that a dump has brought from a server with higher numbers.
        SELECT * FROM threadmend_files
        WHERE changed BETWEEN first_unseen AND txid_snapshot_xmax(txid_current_snapshot())
           OR changed = ANY(running)
    ) AS files ON true;
END
$$;

-- False if the file is gone, or has another length.
CREATE FUNCTION threadmend_add_chunk(to_edition bigint, known_len bigint, chunk bytea, first_line bytea)
RETURNS boolean
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
BEGIN
    WITH grown AS (
        UPDATE threadmend_files
        SET len = len + length(chunk), head = coalesce(head, first_line), written_at = DEFAULT, changed = DEFAULT
        WHERE edition = to_edition AND len = known_len AND name IS NOT NULL RETURNING 1)
    INSERT INTO threadmend_chunks SELECT to_edition, known_len, chunk FROM grown;
    RETURN FOUND;
END
$$;
