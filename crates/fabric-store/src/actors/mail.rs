//! How mail gets into a mailbox: sent directly, raised by a session, or pulled from the event log.
//!
//! - Its model is fixed on entry.
//! - A full mailbox refuses what is sent. Topic events wait behind the actor's cursor instead.
//! - Coalescing replaces a waiting host event, never the one that is running.

use fabric_api::actions::mesh::Read;
use fabric_api::text::word;
use fabric_api::{
    ActorAction, ActorMessage, Binding, Direction, Error, HostEvent, Identity, Millis, Result, bail, error, new_id,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{StoredActor, load, mailbox, owned, read, waits};
use crate::mesh::read_events;
use crate::turns::{self, Revisions};
use crate::{Db, Json, Letter, Store, Tx, inbox, params};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Mail {
    pub origin: Origin,
    pub data: Value,
    pub binding: Binding,
    /// The budgets of a sender that waits for the reply, in the host's terms.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub limits: Value,
    /// Counts one actor's mail.
    pub sequence: i64,
    pub created_at: Millis,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Origin {
    Direct(Identity),
    Host(HostEvent, Revisions),
    Mesh(String),
}

impl Mail {
    fn new(origin: Origin, data: Value) -> Self {
        Self {
            origin,
            data,
            binding: Binding::default(),
            limits: Value::Null,
            sequence: 0,
            created_at: fabric_api::now(),
        }
    }

    pub fn direct(from: Identity, message: String, data: Option<Value>) -> Self {
        let mut content = json!({ "message": message });
        data.into_iter().for_each(|data| content["data"] = data);
        Self::new(Origin::Direct(from), content)
    }

    pub fn source(&self) -> String {
        match &self.origin {
            Origin::Direct(_) => "direct".into(),
            Origin::Host(event, _) => format!("host:{}", word(event)),
            Origin::Mesh(topic) => format!("mesh:{topic}"),
        }
    }
}

/// A session's event, for each of `letters`: an actor's id and the id of its mail.
pub struct HostMail {
    pub event: HostEvent,
    /// How far the event moves the session on.
    pub step: Revisions,
    pub data: Value,
    pub letters: Vec<(String, String)>,
}

/// The recipient of the replies that askers have yet to fetch.
pub(super) fn answers(actor_id: &str) -> String {
    format!("replies:{actor_id}")
}

fn answer_id(mail_id: &str) -> String {
    format!("reply:{mail_id}")
}

impl StoredActor {
    pub(super) async fn mail(&self, db: &Db) -> Result<Vec<Letter<Mail>>> {
        let sql = "SELECT id, sequence, body, depth FROM inbox WHERE recipient = ?1 ORDER BY sequence";
        db.query(sql, params![self.mailbox()]).await?.iter().map(Letter::from_row).collect()
    }

    fn admit(&self, limit: usize) -> Result<()> {
        let name = &self.definition.name;
        if self.stopped {
            bail!(Refused, "the actor {name} ({}) is stopped and takes no messages; create another", self.id);
        }
        if self.queued() as usize >= limit {
            bail!(
                Refused,
                "the mailbox of {name} is full with {limit} messages, so this one was not queued; \
                 send it again later, or raise the queue limit, mesh.actorQueueLimit"
            );
        }
        Ok(())
    }

    /// What `mail` leaves open of its binding comes from `root_id`'s session, and then from the project.
    async fn enqueue(&mut self, tx: &mut Tx, id: &str, mut mail: Mail, root_id: &str, depth: i64) -> Result<()> {
        (self.sequence, self.letters) = (self.sequence + 1, self.letters + 1);
        (mail.sequence, mail.binding) = (self.sequence, mail.binding.or(self.binding_for(root_id)));
        inbox::post_at_depth(tx, &self.mailbox(), id, &mail, depth).await?;
        let entry = self.message(Direction::In, mail.source());
        self.record(tx, &ActorMessage { id: id.into(), data: Some(mail.data), ..entry }).await
    }

    /// Takes mail out of the mailbox, and gives its asker, if it has one, the `answer`.
    pub(super) async fn settle(&mut self, tx: &mut Tx, id: &str, answer: Result<&ActorMessage>) -> Result<()> {
        self.letters -= u32::from(inbox::remove(tx, id).await?);
        self.running.take_if(|running| running == id);
        self.cut_off.remove(id);
        self.replaceable.retain(|_, waiting| waiting != id);
        self.paused &= self.letters > 0;
        if tx.execute("DELETE FROM asks WHERE id = ?1", params![id]).await? > 0 {
            inbox::post(tx, &answers(&self.id), &answer_id(id), &answer).await?;
            self.ring(tx);
        }
        Ok(())
    }

    pub(super) async fn drop_mail(&mut self, tx: &mut Tx, letter: &Letter<Mail>, fault: Error) -> Result<()> {
        let entry = ActorMessage {
            reply_to: Some(letter.id.clone()),
            action: Some(ActorAction::Silent),
            error: Some(fault.message.clone()),
            ..self.message(Direction::Out, letter.body.source())
        };
        self.record(tx, &entry).await?;
        self.settle(tx, &letter.id, Err(fault)).await
    }

    /// Removes the waiting event of that name, as if it had never come, and gives its id.
    async fn displace(&mut self, tx: &mut Tx, event: HostEvent) -> Result<Option<String>> {
        let Some(id) = self.replaceable.remove(&event) else { return Ok(None) };
        self.letters -= u32::from(inbox::remove(tx, &id).await?);
        self.messages -= tx.execute("DELETE FROM actor_messages WHERE id = ?1", params![id]).await? as u32;
        Ok(Some(id))
    }
}

/// Posts mail as part of a larger transaction, under the binding of `root_id`'s session.
/// It is `NotFound` once the actor is removed, and `Refused` while it is stopped or has `limit` messages waiting.
pub(crate) async fn post_mail(
    tx: &mut Tx,
    actor_id: &str,
    id: &str,
    mail: Mail,
    root_id: &str,
    limit: usize,
) -> Result<()> {
    let mut actor = load(tx, actor_id).await?;
    actor.admit(limit)?;
    let sender = if let Origin::Direct(from) = &mail.origin { &from.id } else { root_id };
    let depth = turns::next_depth(tx, sender).await?;
    actor.enqueue(tx, id, mail, root_id, depth).await?;
    actor.save(tx).await
}

impl Store {
    pub async fn tell_actor(&self, actor_id: &str, id: &str, mail: Mail, root_id: &str, limit: usize) -> Result<()> {
        let mut tx = self.begin().await?;
        post_mail(&mut tx, actor_id, id, mail, root_id, limit).await?;
        tx.commit().await
    }

    /// Like [`Self::tell_actor`], and the reply waits for [`Self::take_reply`].
    ///
    /// `asker` is the agent or actor that this holds up.
    pub async fn ask_actor(
        &self,
        actor_id: &str,
        id: &str,
        mail: Mail,
        asker: Option<&Identity>,
        root_id: &str,
        limit: usize,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        waits::add(&tx, id, actor_id, asker, "use agents.tell").await?;
        post_mail(&mut tx, actor_id, id, mail, root_id, limit).await?;
        tx.commit().await
    }

    /// Gives the answer to an ask, once, or `None` while there is none yet.
    pub async fn take_reply(&self, id: &str) -> Result<Option<Result<ActorMessage>>> {
        let answer = answer_id(id);
        let sql = "SELECT id, body FROM inbox WHERE id IN (?1, ?2)";
        let Some(row) = self.read().await?.first(sql, params![id, answer]).await? else {
            return Ok(Some(Err(error!(NotFound, "the actor was removed before it answered this message"))));
        };
        if row.get::<String>(0)? != answer {
            return Ok(None);
        }
        self.remove_letters(&[answer]).await?;
        Ok(Some(row.get::<Json<_>>(1)?.0))
    }

    /// Says that nobody waits for an ask any more. With a `fault` its mail is dropped; without, it stays as if told.
    pub async fn abandon_ask(&self, actor_id: &str, id: &str, fault: Option<Error>) -> Result<()> {
        let mut tx = self.begin().await?;
        inbox::remove(&mut tx, &answer_id(id)).await?;
        tx.execute("DELETE FROM asks WHERE id = ?1", params![id]).await?;
        let row = tx.first("SELECT id, sequence, body, depth FROM inbox WHERE id = ?1", params![id]).await?;
        if let (Some(row), Some(fault)) = (row, fault) {
            let mut actor = load(&tx, actor_id).await?;
            actor.drop_mail(&mut tx, &Letter::from_row(&row)?, fault).await?;
            actor.save(&mut tx).await?;
            actor.ring(&mut tx);
        }
        tx.commit().await
    }

    /// Moves a session on by its events, and posts them. Gives the mail that was replaced or refused, with its actor.
    pub async fn post_host_events(
        &self,
        root_id: &str,
        events: &[HostMail],
        limit: usize,
    ) -> Result<Vec<(String, String)>> {
        let mut tx = self.begin().await?;
        let (depth, mut unwanted) = (turns::next_depth(&tx, root_id).await?, Vec::new());
        for HostMail { event, step, data, letters } in events {
            let revisions = turns::advance(&mut tx, root_id, *step).await?;
            for (actor_id, id) in letters {
                let Some(mut actor) = read(&tx, actor_id).await?.filter(|actor| !actor.stopped) else { continue };
                unwanted.extend(actor.displace(&mut tx, *event).await?.map(|old| (actor_id.clone(), old)));
                if let Err(full) = actor.admit(limit) {
                    actor.last_error = Some(full.context(format!("a {} event", word(event))).message);
                    unwanted.push((actor_id.clone(), id.clone()));
                } else {
                    let mail = Mail::new(Origin::Host(*event, revisions), data.clone());
                    actor.enqueue(&mut tx, id, mail, root_id, depth).await?;
                    actor.replaceable.extend(actor.definition.coalesces().then(|| (*event, id.clone())));
                }
                actor.save(&mut tx).await?;
            }
        }
        tx.commit().await?;
        Ok(unwanted)
    }

    /// Drops an actor's session events, the running one too, since a person has interrupted that session.
    pub async fn drop_host_events(&self, id: &str) -> Result<()> {
        let mut tx = self.begin().await?;
        let Some(mut actor) = read(&tx, id).await?.filter(|actor| actor.letters > 0) else { return Ok(()) };
        let fault = error!(Cancelled, "the session was interrupted");
        for letter in actor.mail(&tx).await?.iter().filter(|letter| matches!(letter.body.origin, Origin::Host(..))) {
            actor.drop_mail(&mut tx, letter, fault.clone()).await?;
        }
        actor.save(&mut tx).await?;
        actor.ring(&mut tx);
        tx.commit().await
    }

    /// Turns the events that are for an actor into mail, until `limit` messages wait. Gives whether more may be left.
    ///
    /// Invariant: the cursor moves with the mail that it stands for, so each event becomes mail once, in order.
    pub async fn pull_events(&self, id: &str, epoch: i64, limit: usize) -> Result<bool> {
        let mut tx = self.begin().await?;
        let Some(mut actor) = owned(&tx, id, epoch).await? else { return Ok(false) };
        let room @ 1.. = limit.saturating_sub(actor.queued() as usize) else { return Ok(true) };
        let sql = "SELECT sequence, (SELECT COALESCE(MAX(sequence), 0) FROM events) FROM cursors WHERE name = ?1";
        let cursor = &tx.query(sql, params![mailbox(id)]).await?[0];
        let page = Read { after: Some(cursor.get(0)?), limit: Some(room), ..Read::default() };
        let by_topic = actor.definition.topics.iter().map(|topic| Read { topic: Some(topic.clone()), ..page.clone() });
        let by_address = [id, &actor.definition.name].map(|to| Read { to: Some(to.into()), ..page.clone() });
        let mut events = Vec::new();
        for read in by_topic.chain(by_address).collect::<Vec<_>>() {
            events.extend(read_events(&tx, &read).await?);
        }
        events.sort_by_key(|event| event.sequence);
        events.dedup_by_key(|event| event.sequence);
        events.truncate(room);
        let last_of_many = events.get(room - 1).map(|last| last.sequence);
        let (root_id, before) = (actor.owner.root_id.clone(), actor.sequence);
        for event in events.into_iter().filter(|event| event.from.id != id) {
            let depth = tx.query("SELECT depth FROM events WHERE sequence = ?1", params![event.sequence]).await?;
            let mail = Mail::new(Origin::Mesh(event.topic.clone()), serde_json::to_value(event)?);
            actor.enqueue(&mut tx, &new_id(), mail, &root_id, depth[0].get(0)?).await?;
        }
        let reached = last_of_many.unwrap_or(cursor.get(1)?);
        tx.execute("UPDATE cursors SET sequence = ?2 WHERE name = ?1", params![mailbox(id), reached]).await?;
        if actor.sequence > before {
            actor.save(&mut tx).await?;
        }
        tx.commit().await?;
        Ok(last_of_many.is_some())
    }

    /// A person has spoken, so the mail of a root's actors starts again at depth 0.
    pub async fn release_mail(&self, root_id: &str) -> Result<()> {
        let mut tx = self.begin().await?;
        let sql = "UPDATE inbox SET depth = 0 WHERE depth > 1
            AND recipient IN (SELECT 'actor:' || id FROM actors WHERE root_id = ?1 AND stopped = 0) RETURNING recipient";
        for row in tx.query(sql, params![root_id]).await? {
            tx.ring(inbox::channel(&row.get::<String>(0)?));
        }
        tx.commit().await
    }
}
