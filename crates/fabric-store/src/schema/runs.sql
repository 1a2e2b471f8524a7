CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    record TEXT NOT NULL,
    worktree TEXT,
    -- Whether Main is still to be told of its end.
    announce BIGINT NOT NULL
);

CREATE TABLE ledgers (
    id TEXT PRIMARY KEY,
    input BIGINT NOT NULL DEFAULT 0,
    output BIGINT NOT NULL DEFAULT 0,
    cache_read BIGINT NOT NULL DEFAULT 0,
    cache_write BIGINT NOT NULL DEFAULT 0,
    cost DOUBLE PRECISION NOT NULL DEFAULT 0,
    agents BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE charges (
    charged_at BIGINT NOT NULL,
    run_id TEXT NOT NULL,
    name TEXT NOT NULL,
    model TEXT NOT NULL,
    usage TEXT NOT NULL
);
CREATE INDEX charges_by_time ON charges (charged_at);

CREATE TABLE programs (
    id TEXT PRIMARY KEY,
    host_id TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    activity TEXT NOT NULL
);
CREATE INDEX programs_by_time ON programs (started_at);
