//! Dispatch, and everything that an action does.
