//! What a resumed attempt may have done before, and so must not do again unasked.

use std::collections::{HashMap, HashSet};

use fabric_api::{Error, Result};

use super::subjects::Subject;

/// A program that has been refused this often is taken to retry for ever, and is ended.
const MOST_REFUSALS: usize = 100;

#[derive(Default)]
pub(super) struct Doubts {
    /// Of the calls that have ended as uncertain.
    pub first: Option<Error>,
    /// By what a second try would have in common with the call.
    pub by_intent: HashMap<String, Error>,
    /// The mesh keys of which the program has seen writes that it has yet to come to.
    pub foreseen: HashSet<Subject>,
    /// The mesh keys that replayed calls have deleted or written with `ifVersion`.
    pub claims: HashSet<Subject>,
    /// Of the calls that would have repeated something.
    pub first_refusal: Option<Error>,
    refusals: usize,
}

impl Doubts {
    pub fn guards_nothing(&self) -> bool {
        self.by_intent.is_empty() && self.foreseen.is_empty()
    }

    pub fn raise(&mut self, error: &Error) {
        self.first.get_or_insert_with(|| error.clone());
    }

    pub fn refuse(&mut self, error: Error) -> Result<()> {
        self.refusals += 1;
        self.raise(&error);
        self.first_refusal.get_or_insert_with(|| error.clone());
        Err(error)
    }

    pub fn check_patience(&self) -> Result<()> {
        self.first_refusal.as_ref().filter(|_| self.refusals >= MOST_REFUSALS).cloned().map_or(Ok(()), Err)
    }
}
