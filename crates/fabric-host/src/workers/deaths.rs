//! One watch on each other host, however many runs depend on it.

use std::collections::HashMap;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;

use crate::Host;
use crate::upkeep::persist;

pub(super) type Death = Shared<BoxFuture<'static, ()>>;

#[derive(Default)]
pub(super) struct Deaths(Mutex<HashMap<String, WeakShared<BoxFuture<'static, ()>>>>);

impl Host {
    pub(super) fn death_of(&self, other: &str) -> Death {
        let mut watched = self.remote.deaths.0.lock();
        if let Some(death) = watched.get(other).and_then(WeakShared::upgrade) {
            return death;
        }
        watched.retain(|_, death| death.upgrade().is_some());
        let (host, id) = (self.arc(), other.to_owned());
        let death = async move { persist(|| host.store()).await.died(&id).await }.boxed().shared();
        watched.extend(death.downgrade().map(|weak| (other.to_owned(), weak)));
        death
    }
}
