//! Progress, widget and dashboard as functions of a snapshot.
