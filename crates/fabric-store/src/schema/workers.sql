-- A run that was requested with `on`. The row stays for as long as the run does.
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    queue TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    requester TEXT NOT NULL,
    -- NULL while it waits.
    worker TEXT,
    attempts BIGINT NOT NULL DEFAULT 0,
    -- Rises whenever the run changes.
    revision BIGINT NOT NULL DEFAULT 0,
    -- NULL once no worker may take it.
    content TEXT,
    -- What the run has been told since it was requested, as JSON lines.
    orders TEXT NOT NULL DEFAULT ''
);
CREATE INDEX jobs_waiting ON jobs (queue, sequence) WHERE worker IS NULL AND content IS NOT NULL;
CREATE INDEX jobs_by_requester ON jobs (requester, revision);

CREATE TABLE parcels (
    id TEXT NOT NULL,
    piece BIGINT NOT NULL,
    sent_at BIGINT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (id, piece)
);

CREATE TABLE log_lines (
    log TEXT NOT NULL,
    -- Where the line would start and end in a file, in bytes.
    start BIGINT NOT NULL,
    finish BIGINT NOT NULL,
    written_at BIGINT NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (log, start)
);
CREATE INDEX log_lines_by_time ON log_lines (written_at);
