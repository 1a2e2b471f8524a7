CREATE TABLE subscriptions (
    id TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX subscriptions_by_source ON subscriptions (source);
CREATE INDEX subscriptions_by_target ON subscriptions (target);
