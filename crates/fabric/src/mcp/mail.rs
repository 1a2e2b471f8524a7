//! Notices that wait for a way into the client's session.
//!
//! - A notice is in one place at a time: waiting, or in one [`Parcel`].
//! - A parcel that is dropped undelivered puts its notices back.
//! - A notice that goes in parts stays in the store until its last part is delivered.

use std::sync::Arc;

use fabric_api::{DeliverAs, Notice, Result};
use fabric_host::Host;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

const GAP: &str = "\n\n";
const MORE: &str = "\n[Fabric] This message goes on after your next tool call, or when your turn ends.";

#[derive(Clone, Default)]
pub struct Mailbox {
    waiting: watch::Sender<Vec<Notice>>,
    confirmations: TaskTracker,
}

pub struct Parcel {
    notices: Vec<Notice>,
    limit: usize,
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
    /// The way passes only `limit` bytes, so of a longer notice it carries the start.
    pub async fn take_within(&self, host: &Arc<Host>, limit: usize, which: impl Fn(&Notice) -> bool) -> Option<Parcel> {
        // With the store out of reach, a result is better given twice than withheld.
        _ = self.prune(host).await;
        let (room, mut used) = (host.settings().unwrap_or_default().executor.max_output_chars.min(limit), 0);
        let mut fits = |notice: &mut Notice| {
            let is_first = used == 0;
            used += notice.render().len() + GAP.len();
            // It is due now, so it must not wait for another prompt.
            if !is_first && used > room && notice.deliver_as == DeliverAs::NextTurn {
                (notice.deliver_as, notice.trigger_turn) = (DeliverAs::Steer, false);
            }
            is_first || used <= room
        };
        let mut notices = Vec::new();
        self.waiting.send_if_modified(|waiting| {
            notices.extend(waiting.extract_if(.., |notice| which(notice) && fits(notice)));
            !notices.is_empty()
        });
        (!notices.is_empty()).then(|| Parcel { notices, limit, mailbox: self.clone(), host: host.clone() })
    }

    /// Waits until the store knows of every delivery.
    pub async fn close(&self) {
        self.confirmations.close();
        self.confirmations.wait().await;
    }
}

impl Parcel {
    pub fn text(&self) -> String {
        self.split().0
    }

    /// What it carries, and what is left over of a lone notice that passes the limit.
    fn split(&self) -> (String, Option<String>) {
        let text = self.notices.iter().map(Notice::render).collect::<Vec<_>>().join(GAP);
        if text.len() <= self.limit {
            return (text, None);
        }
        let most = text.floor_char_boundary(self.limit - MORE.len());
        let end = text[..most].rfind([' ', '\n']).filter(|at| *at > most / 2).map_or(most, |at| at + 1);
        (format!("{}{MORE}", &text[..end]), Some(text[end..].into()))
    }

    pub fn delivered(mut self) {
        if let (Some(rest), [notice]) = (self.split().1, &mut self.notices[..]) {
            // Dropping the parcel puts this back. A model that has the start must get the rest before it goes idle.
            (notice.text, notice.data) = (format!("(continued)\n{rest}"), None);
            (notice.deliver_as, notice.trigger_turn) = (DeliverAs::Steer, true);
            return;
        }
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
