//! The owner's transactions: an activation begins, and then ends or is put back.

use fabric_api::actions::mesh::Publish;
use fabric_api::{ActorAction, ActorMessage, Error, Notice, Result, Usage};

use super::{Mail, StoredActor, mailbox, owned};
use crate::mesh::append_event;
use crate::{Db, Letter, Store, inbox, ledger_channel, params, turns};

/// How many activations' logs an actor keeps.
const KEPT_RUNS: usize = 10;

/// Which mail may run now. An ask always may: asks alone form no loop, and their senders are waiting.
#[derive(Clone, Copy)]
pub struct Gate {
    pub max_depth: i64,
    /// Only mail whose sender waits for the reply.
    pub asks_only: bool,
}

pub struct NextMail {
    /// An agent or actor that waits for this actor, if any does.
    pub awaited_by: Option<String>,
}

pub struct Begun {
    pub actor: StoredActor,
    pub letter: Letter<Mail>,
    /// How often an activation for this mail has died, if it is not the first.
    pub cut_off: Option<u32>,
    /// Whether its sender waits for the reply.
    pub is_asked: bool,
}

/// What came of one mail.
pub struct Ending {
    /// Its `reply_to` names the mail.
    pub reply: ActorMessage,
    /// What an asker gets in place of the reply.
    pub refusal: Option<Error>,
    pub notice: Option<Notice>,
    pub output: Option<Publish>,
}

impl StoredActor {
    /// Leaves the running mail in the mailbox, to be run again.
    pub(super) fn interrupt(&mut self, died: bool) {
        if let Some(id) = self.running.take() {
            *self.cut_off.entry(id).or_default() += u32::from(died);
        }
    }

    /// Notes an activation, and gives the one whose log is no longer kept.
    pub fn add_run(&mut self, run_id: String) -> Option<String> {
        self.runs.push(run_id);
        (self.runs.len() > KEPT_RUNS).then(|| self.runs.remove(0))
    }
}

async fn first_due(db: &Db, id: &str, gate: Gate) -> Result<Option<String>> {
    let sql = "SELECT id FROM inbox WHERE recipient = ?1
        AND (depth <= ?2 OR EXISTS (SELECT 1 FROM asks WHERE asks.id = inbox.id)) ORDER BY sequence LIMIT 1";
    db.first(sql, params![mailbox(id), if gate.asks_only { -1 } else { gate.max_depth }])
        .await?
        .map(|row| row.get(0))
        .transpose()
}

impl Store {
    pub async fn next_mail(&self, id: &str, gate: Gate) -> Result<Option<NextMail>> {
        let db = self.read().await?;
        if first_due(&db, id, gate).await?.is_none() {
            return Ok(None);
        }
        let asker = db.query("SELECT MIN(asker) FROM asks WHERE actor_id = ?1", params![id]).await?;
        Ok(Some(NextMail { awaited_by: asker[0].get(0)? }))
    }

    /// Marks the first mail that is due as running. It stays in the mailbox until its activation ends.
    pub async fn begin_activation(&self, id: &str, epoch: i64, gate: Gate) -> Result<Option<Begun>> {
        let mut tx = self.begin().await?;
        let Some(mut actor) = owned(&tx, id, epoch).await? else { return Ok(None) };
        let Some(mail_id) = first_due(&tx, id, gate).await? else { return Ok(None) };
        let rows = tx.query("SELECT id, sequence, body, depth FROM inbox WHERE id = ?1", params![mail_id]).await?;
        let letter = Letter::from_row(&rows[0])?;
        let cut_off = actor.cut_off.get(&mail_id).copied();
        if cut_off.is_some() {
            super::waits::forget_those_of(&tx, id).await?;
        }
        let is_asked = tx.first("SELECT id FROM asks WHERE id = ?1", params![mail_id]).await?.is_some();
        actor.replaceable.retain(|_, waiting| *waiting != mail_id);
        (actor.running, actor.paused) = (Some(mail_id), false);
        actor.save(&mut tx).await?;
        turns::set_depth(&mut tx, id, letter.depth).await?;
        tx.commit().await?;
        Ok(Some(Begun { actor, letter, cut_off, is_asked }))
    }

    /// Gives up the running activation, but not its mail. One that `died` counts against that mail.
    pub async fn put_back(&self, id: &str, epoch: i64, died: bool, used: Usage) -> Result<()> {
        let mut tx = self.begin().await?;
        let Some(mut actor) = owned(&tx, id, epoch).await? else { return Ok(()) };
        actor.interrupt(died);
        actor.usage += used;
        actor.save(&mut tx).await?;
        tx.ring(ledger_channel(&actor.owner.root_id));
        tx.commit().await
    }

    /// Gives `false` if the mail is no longer this owner's to answer.
    ///
    /// Invariant: the reply, the removal of the mail, the output event and the notice to Main commit together, so
    /// no mail is lost or answered twice.
    pub async fn end_activation(&self, epoch: i64, ending: &Ending) -> Result<bool> {
        let Ending { reply, refusal, notice, output } = ending;
        let mut tx = self.begin().await?;
        let actor = owned(&tx, &reply.actor_id, epoch).await?.filter(|actor| actor.running == reply.reply_to);
        let (Some(mut actor), Some(mail_id)) = (actor, &reply.reply_to) else { return Ok(false) };
        actor.record(&mut tx, reply).await?;
        actor.settle(&mut tx, mail_id, refusal.clone().map_or(Ok(reply), Err)).await?;
        actor.last_error.clone_from(&reply.error);
        actor.usage += reply.usage.unwrap_or_default();
        if let Some(output) = output {
            append_event(&mut tx, &actor.identity(), output.clone()).await?;
        }
        if let Some(notice) = notice {
            inbox::post_notice(&mut tx, &actor.owner.root_id, notice).await?;
        }
        if reply.action == Some(ActorAction::Stop) {
            actor.stop(&mut tx, "stopped by itself").await?;
        }
        actor.save(&mut tx).await?;
        tx.ring(ledger_channel(&actor.owner.root_id));
        if reply.run_id.is_some() {
            tx.commit_synced().await?
        } else {
            tx.commit().await?
        }
        Ok(true)
    }

    /// Notes that all the actor's mail is too deep to run, and tells its Main once.
    pub async fn pause_actor(&self, id: &str, epoch: i64, gate: Gate, notice: &Notice) -> Result<()> {
        let mut tx = self.begin().await?;
        let actor = owned(&tx, id, epoch).await?.filter(|actor| actor.letters > 0 && !actor.paused);
        let (Some(mut actor), None) = (actor, first_due(&tx, id, gate).await?) else { return Ok(()) };
        actor.paused = true;
        actor.save(&mut tx).await?;
        inbox::post(&mut tx, &actor.owner.root_id, &notice.id, notice).await?;
        tx.commit().await
    }
}
