//! The durable state that a project's hosts share.
