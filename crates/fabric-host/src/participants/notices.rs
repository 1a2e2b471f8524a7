//! Carries the root's inbox to Main.
//!
//! - A notice stays in the store until the front end confirms that Main has it.
//! - One that a running program may still ask for itself waits for that program's end.

use std::collections::HashSet;
use std::sync::Arc;

use fabric_api::{Notice, Result};
use fabric_store::Letter;
use tokio::sync::{Mutex, Notify};

use crate::Host;
use crate::upkeep::persist;

#[derive(Default)]
pub(crate) struct Notices {
    released: Notify,
    cursor: Mutex<Cursor>,
}

/// Every letter up to `handed` has been handed to the front end, but for the `held` ones.
#[derive(Default)]
struct Cursor {
    handed: i64,
    held: Vec<i64>,
}

impl Notices {
    /// Looks at held notices again, since a program has ended.
    pub fn release(&self) {
        if self.cursor.try_lock().map_or(true, |cursor| !cursor.held.is_empty()) {
            self.released.notify_one();
        }
    }
}

pub(crate) async fn deliver_notices(host: Arc<Host>) -> Result<()> {
    let mut posted = host.store().await?.watch_inbox(&host.caller().root_id).await?;
    loop {
        persist(|| host.deliver_waiting()).await;
        tokio::select! {
            () = posted.changed() => {}
            () = host.notices.released.notified() => {}
        }
    }
}

impl Host {
    /// Hands the front end every notice that is due and that it has not had yet.
    pub async fn deliver_waiting(&self) -> Result<()> {
        let Some(store) = self.store_if_open().filter(|_| self.caller().is_root()) else { return Ok(()) };
        let mut cursor = self.notices.cursor.lock().await;
        let after = cursor.held.first().map_or(cursor.handed, |first| first - 1);
        let mut letters: Vec<Letter<Notice>> = store.letters(&self.caller().root_id, after).await?;
        letters.retain(|letter| letter.sequence > cursor.handed || cursor.held.binary_search(&letter.sequence).is_ok());
        cursor.handed = cursor.handed.max(letters.last().map_or(0, |last| last.sequence));
        let is_held =
            |letter: &Letter<Notice>| letter.body.held_by.as_ref().is_some_and(|id| self.programs.is_running(id));
        let (held, due): (Vec<_>, Vec<_>) = letters.into_iter().partition(is_held);
        cursor.held = held.iter().map(|letter| letter.sequence).collect();
        if !due.is_empty() {
            self.front.deliver(self, due.into_iter().map(|letter| self.unless_looping(letter)).collect()).await;
        }
        Ok(())
    }

    /// The ids of the notices that Main is still owed. A program that takes a result withdraws its notice.
    pub async fn undelivered(&self) -> Result<HashSet<String>> {
        let letters: Vec<Letter<Notice>> = self.store().await?.letters(&self.caller().root_id, 0).await?;
        Ok(letters.into_iter().map(|letter| letter.body.id).collect())
    }

    /// Forgets notices that have reached Main for good.
    pub async fn confirm_delivery(&self, notice_ids: &[String]) -> Result<()> {
        self.deepen_turn(notice_ids).await?;
        self.store().await?.remove_letters(notice_ids).await.map(drop)
    }
}
