CREATE TABLE inbox (
    recipient TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    posted_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    depth BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (recipient, sequence)
);
