CREATE TABLE journals (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    -- The child whose program it is, or NULL for a root's.
    owner_id TEXT,
    -- The host that has claimed it.
    host_id TEXT,
    attempt BIGINT NOT NULL,
    digest TEXT NOT NULL,
    -- When it was last claimed or released.
    used_at BIGINT NOT NULL
);
CREATE INDEX journals_by_time ON journals (used_at);

CREATE TABLE journal_pages (
    journal_id TEXT NOT NULL,
    number BIGINT NOT NULL,
    entries TEXT NOT NULL,
    PRIMARY KEY (journal_id, number)
);
