//! Runs on other machines.
//!
//! A request with `on` becomes a job in the store. The worker that claims it owns and drives the run, and the host
//! that requested it follows, so that its programs hold the same handle as for a local run.

mod commits;
mod deaths;
mod follow;
mod job;
mod logs;
mod news;
mod serve;
mod shared_store;
mod take;

pub(crate) use self::commits::{bring_here, bring_home};
pub(crate) use self::job::Job;
pub use self::serve::Worker;
pub(crate) use self::shared_store::stop_when_fenced;
pub(crate) use self::take::Taken;

#[derive(Default)]
pub(crate) struct Remote {
    deaths: deaths::Deaths,
    followers: news::Followers,
    last_sent: commits::LastSent,
}
