CREATE TABLE actors (
    id TEXT PRIMARY KEY,
    -- The root that alone sees it, or '' for the whole project.
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    root_id TEXT NOT NULL,
    host_id TEXT NOT NULL,
    stopped BIGINT NOT NULL,
    -- Whether it needs its root's session events.
    observes BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX actors_by_name ON actors (scope, name, stopped);
CREATE INDEX actors_by_host ON actors (scope, stopped, host_id);
CREATE INDEX actors_by_root ON actors (root_id, stopped, observes);

CREATE TABLE actor_messages (
    actor_id TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL,
    PRIMARY KEY (actor_id, sequence)
);

-- Mail whose sender waits for the reply. `asker` is NULL for a root.
CREATE TABLE asks (
    id TEXT PRIMARY KEY,
    actor_id TEXT NOT NULL,
    asker TEXT
);
CREATE INDEX asks_by_actor ON asks (actor_id);
CREATE INDEX asks_by_asker ON asks (asker);

-- On a shared store, the files in which an actor's runner keeps its conversation.
CREATE TABLE conversations (
    actor_id TEXT NOT NULL,
    file BIGINT NOT NULL,
    -- Where the piece starts in its file, in bytes.
    start BIGINT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (actor_id, file, start)
);

-- The present turn of a root or an actor.
CREATE TABLE turns (
    id TEXT PRIMARY KEY,
    depth BIGINT NOT NULL DEFAULT 0,
    main_revision BIGINT NOT NULL DEFAULT 0,
    task_revision BIGINT NOT NULL DEFAULT 0
);
