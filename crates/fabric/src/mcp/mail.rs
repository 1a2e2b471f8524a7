//! Notices that wait for a way into the client's session.
//!
//! - A notice is in one place at a time: waiting, or in one [`Parcel`].
//! - A parcel that is dropped undelivered puts its notices back.

use std::sync::Arc;

use fabric_api::{DeliverAs, Notice, Result};
use fabric_host::Host;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct Mailbox {
    waiting: watch::Sender<Vec<Notice>>,
    confirmations: TaskTracker,
}

pub struct Parcel {
    notices: Vec<Notice>,
    mailbox: Mailbox,
    host: Arc<Host>,
}

/// Whether it starts an idle Main.
pub fn wakes(notice: &Notice) -> bool {
    notice.trigger_turn && notice.deliver_as != DeliverAs::NextTurn
}

impl Mailbox {
    pub fn add(&self, notices: Vec<Notice>) {
        self.waiting.send_modify(|waiting| waiting.extend(notices));
    }

    pub fn watch(&self) -> watch::Receiver<Vec<Notice>> {
        self.waiting.subscribe()
    }

    /// Forgets notices whose result a program has since fetched for itself.
    pub async fn prune(&self, host: &Host) -> Result<()> {
        let known: Vec<String> = self.waiting.borrow().iter().map(|notice| notice.id.clone()).collect();
        if !known.is_empty() {
            let due = host.undelivered().await?;
            let gone: std::collections::HashSet<_> = known.into_iter().filter(|id| !due.contains(id)).collect();
            self.waiting.send_if_modified(|waiting| waiting.extract_if(.., |it| gone.contains(&it.id)).count() > 0);
        }
        Ok(())
    }

    /// Takes the oldest notices that `which` accepts: as many as fit `executor.maxOutputChars`, and at least one.
    pub async fn take(&self, host: &Arc<Host>, which: impl Fn(&Notice) -> bool) -> Option<Parcel> {
        // With the store out of reach, a result is better given twice than withheld.
        _ = self.prune(host).await;
        let (room, mut used) = (host.settings().unwrap_or_default().executor.max_output_chars, 0);
        let mut fits = |notice: &Notice| {
            let is_first = used == 0;
            used += notice.render().len();
            is_first || used <= room
        };
        let mut notices = Vec::new();
        self.waiting.send_if_modified(|waiting| {
            notices.extend(waiting.extract_if(.., |notice| which(notice) && fits(notice)));
            !notices.is_empty()
        });
        (!notices.is_empty()).then(|| Parcel { notices, mailbox: self.clone(), host: host.clone() })
    }

    /// Waits until the store knows of every delivery.
    pub async fn close(&self) {
        self.confirmations.close();
        self.confirmations.wait().await;
    }
}

impl Parcel {
    pub fn text(&self) -> String {
        self.notices.iter().map(Notice::render).collect::<Vec<_>>().join("\n\n")
    }

    pub fn delivered(mut self) {
        let (ids, host) = (Vec::from_iter(self.notices.drain(..).map(|notice| notice.id)), self.host.clone());
        self.mailbox.confirmations.spawn(async move {
            if let Err(fault) = host.confirm_delivery(&ids).await {
                crate::shell::say(&format!("warning: a message may come again when this session is resumed: {fault}"));
            }
        });
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        if !self.notices.is_empty() {
            self.mailbox.waiting.send_modify(|waiting| drop(waiting.splice(..0, self.notices.drain(..))));
        }
    }
}
