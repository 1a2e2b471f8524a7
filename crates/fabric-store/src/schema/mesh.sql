CREATE TABLE events (
  sequence BIGINT PRIMARY KEY,
  id TEXT NOT NULL,
  topic TEXT NOT NULL,
  kind TEXT NOT NULL,
  sender TEXT NOT NULL,
  recipient TEXT,
  text TEXT,
  data TEXT,
  created_at BIGINT NOT NULL,
  depth BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX events_by_topic ON events (topic, sequence);
CREATE INDEX events_by_recipient ON events (recipient, sequence) WHERE recipient IS NOT NULL;
CREATE INDEX events_by_recipient_and_topic ON events (recipient, topic, sequence) WHERE recipient IS NOT NULL;

-- A subscriber has handled every event up to its sequence. Later ones are never pruned.
CREATE TABLE cursors (
  name TEXT PRIMARY KEY,
  sequence BIGINT NOT NULL
);

-- A deleted key keeps its row, with a null value, so that its versions are never reused.
CREATE TABLE entries (
  key TEXT PRIMARY KEY,
  version BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  updated_by TEXT NOT NULL,
  value TEXT
);
CREATE INDEX live_entries ON entries (key) WHERE value IS NOT NULL;
