CREATE TABLE inbox (
    recipient TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    posted_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (recipient, sequence)
);
