-- The messages of a channel that threads' transcripts hold as their lead-ins. Every other copy of a
-- message can be found by the names of its thread and its channel.
CREATE TABLE lead_ins (
    -- Hashes of the names, so that a purge leaves nothing to read here.
    channel    INTEGER NOT NULL,
    thread     INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    -- The message's place, as 20 digits.
    place      TEXT NOT NULL,
    PRIMARY KEY (channel, place, thread)
) WITHOUT ROWID;

-- The agents whose transcripts have been searched for lead-ins since this file was made.
CREATE TABLE lead_ins_found (
    agent TEXT PRIMARY KEY
);

-- Threads that hold nothing which is to be erased, so that a sweep need not read them again.
CREATE TABLE swept (
    -- A hash of the agent, the thread, and the kind of sweep.
    thread   INTEGER PRIMARY KEY,
    -- A hash of what was to be erased, and of the size, inode and change time of each transcript.
    premises INTEGER NOT NULL,
    -- The time of the oldest thing that `max_age` will take one day.
    oldest   INTEGER
);
