CREATE TABLE participants (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    root_id TEXT NOT NULL,
    parent_id TEXT,
    program_id TEXT,
    host_id TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    -- NULL while it is in the directory.
    ended_at BIGINT,
    record TEXT NOT NULL
);
CREATE INDEX participants_live ON participants (started_at) WHERE ended_at IS NULL;
CREATE INDEX participants_ended ON participants (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX participants_by_root ON participants (root_id, started_at);
CREATE INDEX participants_by_program ON participants (program_id, started_at);
