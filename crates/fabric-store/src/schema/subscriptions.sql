CREATE TABLE subscriptions (
    id TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    -- As JSON. Every host reads these after each change, so it must not need the records.
    events TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX subscriptions_by_source ON subscriptions (source, events);
CREATE INDEX subscriptions_by_target ON subscriptions (target);
