-- Detached programs that have not ended.
CREATE TABLE detached (
    id TEXT PRIMARY KEY,
    host_id TEXT NOT NULL,
    job TEXT NOT NULL
);
