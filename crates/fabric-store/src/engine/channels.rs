//! This host's watchers. The back ends carry rings between hosts and hand them in here.

use std::collections::{HashMap, HashSet};

use fabric_api::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Key, Store};

#[derive(Default)]
pub struct Channels {
    watched: Mutex<HashMap<Key, watch::Sender<()>>>,
    /// What the back end listens for. Held while that changes, so that a drop cannot undo a later `watch`.
    listening: tokio::sync::Mutex<HashSet<Key>>,
}

impl Channels {
    pub fn wake(&self, channel: Key) {
        if let Some(watchers) = self.watched.lock().get(&channel) {
            watchers.send_replace(());
        }
    }

    pub fn watched(&self) -> Vec<Key> {
        self.watched.lock().keys().copied().collect()
    }

    /// For when rings may have been missed.
    pub fn wake_all(&self) {
        self.watched.lock().values().for_each(|watchers| watchers.send_replace(()));
    }
}

/// Wake-ups for one channel. A wake-up is a hint to read the store again: it may be needless, but none is lost.
pub struct Watch {
    rings: watch::Receiver<()>,
    // Dropped after `rings`, so that it no longer counts this watcher.
    _registration: Registration,
}

impl Watch {
    /// Returns once a commit has rung the channel since the last call, or since the watch began. Cancel-safe.
    pub async fn changed(&mut self) {
        // The sender stays for as long as it has a receiver.
        let _ = self.rings.changed().await;
    }
}

struct Registration {
    store: Store,
    channel: Key,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let (store, channel) = (self.store.clone(), self.channel);
        if store.is_unwatched(channel)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { store.unregister(channel).await });
        }
    }
}

impl Store {
    /// Starts to watch a channel. Watch first and read afterwards, or a commit could fall between the two.
    pub async fn watch(&self, channel: &str) -> Result<Watch> {
        let (channel, channels) = (Key::of(channel), &self.0.channels);
        let rings = channels.watched.lock().entry(channel).or_default().subscribe();
        let watch = Watch { rings, _registration: Registration { store: self.clone(), channel } };
        let mut listening = channels.listening.lock().await;
        if !listening.contains(&channel) {
            self.0.backend.listen(channel).await?;
            listening.insert(channel);
        }
        Ok(watch)
    }

    fn is_unwatched(&self, channel: Key) -> bool {
        self.0.channels.watched.lock().get(&channel).is_some_and(watch::Sender::is_closed)
    }

    async fn unregister(&self, channel: Key) {
        let mut listening = self.0.channels.listening.lock().await;
        {
            let mut watched = self.0.channels.watched.lock();
            if !watched.get(&channel).is_some_and(watch::Sender::is_closed) {
                return;
            }
            watched.remove(&channel);
        }
        listening.remove(&channel);
        // A registration that stays behind costs only needless rings.
        let _ = self.0.backend.unlisten(channel).await;
    }
}
