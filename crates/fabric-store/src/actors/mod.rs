//! Actors: their definitions, owners, mail and history.
//!
//! - Any host may post mail or change a definition. Only the owner, under its epoch, begins and ends activations.
//! - Whatever the owner or an asker must look at rings the actor's mailbox.

mod activations;
mod conversations;
mod mail;
mod registry;
#[cfg(test)]
mod tests;
pub(crate) mod waits;

use std::collections::BTreeMap;

use fabric_api::text::word;
use fabric_api::{
    ActorDefinition, ActorMessage, ActorStatus, Binding, Capability, Direction, HostEvent, Identity, IdentityKind,
    Millis, Participant, ParticipantKind, Result, Usage, bail, new_id,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::activations::{Begun, Ending, Gate, NextMail};
pub(crate) use self::mail::post_mail;
pub use self::mail::{HostMail, Mail, Origin};
use crate::{Db, Json, Store, Tx, Watch, params, participants};

/// Rings when an actor is adopted or redefined, and when one comes or goes that observes a session or is its only one.
pub const ACTORS: &str = "actors";

const KEPT_MESSAGES: i64 = 100;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct StoredActor {
    pub id: String,
    /// The root that alone sees it, or nothing.
    pub scope: String,
    pub definition: ActorDefinition,
    /// What its creator was allowed, in the host's own terms.
    pub creator: Value,
    pub owner: Owner,
    /// Rises with each adoption.
    pub epoch: i64,
    /// Each session's own model and effort, by root.
    pub bindings: BTreeMap<String, Binding>,
    pub stopped: bool,
    /// Whether mail waits because it is too deep.
    pub paused: bool,
    pub capability_digest: Option<String>,
    pub missing_capabilities: Vec<String>,
    pub last_error: Option<String>,
    /// The activations whose logs are kept, oldest first.
    pub runs: Vec<String>,
    pub usage: Usage,
    /// The number of the newest mail.
    pub sequence: i64,
    /// The mail that it is working on.
    pub running: Option<String>,
    pub created_at: Millis,
    pub updated_at: Millis,
    /// How much mail it has, the running one included.
    pub letters: u32,
    /// How often the activation for a mail was cut off against its will. 0 if it only made way.
    pub cut_off: BTreeMap<String, u32>,
    /// The mail that a newer event of the same name would replace.
    pub replaceable: BTreeMap<HostEvent, String>,
    /// The number of the newest entry of its history, and how many entries there are.
    pub recorded: i64,
    pub messages: u32,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Owner {
    pub host_id: String,
    /// The participant that the host serves.
    pub identity_id: String,
    /// The session whose events it sees, and whose Main it delivers to.
    pub root_id: String,
}

impl StoredActor {
    pub fn identity(&self) -> Identity {
        Identity {
            id: self.id.clone(),
            name: self.definition.name.clone(),
            kind: IdentityKind::Actor,
            session_id: None,
        }
    }

    pub fn queued(&self) -> u32 {
        self.letters.saturating_sub(self.running.is_some().into())
    }

    pub fn status(&self) -> ActorStatus {
        match self {
            Self { stopped: true, .. } => ActorStatus::Stopped,
            Self { running: Some(_), .. } => ActorStatus::Running,
            Self { letters: 1.., .. } => ActorStatus::Queued,
            _ => ActorStatus::Idle,
        }
    }

    pub fn project_defaults(&self) -> Binding {
        Binding { model: self.definition.model.clone(), thinking: self.definition.thinking }
    }

    /// What mail from that root's session runs on.
    pub fn binding_for(&self, root_id: &str) -> Binding {
        self.bindings.get(root_id).cloned().unwrap_or_default().or(self.project_defaults())
    }

    /// An entry for its history, of which the caller fills in the rest.
    pub fn message(&self, direction: Direction, source: String) -> ActorMessage {
        ActorMessage {
            id: new_id(),
            actor_id: self.id.clone(),
            actor_name: self.definition.name.clone(),
            direction,
            source,
            created_at: fabric_api::now(),
            ..ActorMessage::default()
        }
    }

    /// Its entry in the directory.
    pub fn summary(&self) -> Participant {
        let (definition, Binding { model, thinking }) = (&self.definition, self.binding_for(&self.owner.root_id));
        let mut capabilities =
            vec![Capability::Steer, Capability::FollowUp, Capability::Stop, Capability::Ask, Capability::ActorBindings];
        capabilities.extend(definition.is_recursive().then_some(Capability::Fabric));
        Participant {
            id: self.id.clone(),
            kind: ParticipantKind::Actor,
            name: definition.name.clone(),
            status: word(&self.status()),
            root_id: self.owner.root_id.clone(),
            parent_id: Some(self.owner.identity_id.clone()),
            owner_host_id: self.owner.host_id.clone(),
            owner_identity_id: self.owner.identity_id.clone(),
            residency: Some(definition.residency),
            runner: word(&definition.runner),
            transport: "host".into(),
            capabilities: if self.stopped { Vec::new() } else { capabilities },
            model,
            thinking,
            started_at: self.created_at,
            updated_at: self.updated_at,
            finished_at: self.stopped.then_some(self.updated_at),
            usage: Some(self.usage),
            actor_queued: Some(self.queued()),
            actor_messages: Some(self.messages),
            ..Participant::default()
        }
    }

    /// Whether it needs its root's session events.
    fn observes(&self) -> bool {
        !self.definition.events.is_empty() || self.definition.valid_while.is_some()
    }

    fn mailbox(&self) -> String {
        mailbox(&self.id)
    }

    fn ring(&self, tx: &mut Tx) {
        tx.ring(crate::inbox::channel(&self.mailbox()));
    }

    async fn save(&mut self, tx: &mut Tx) -> Result<()> {
        self.updated_at = tx.now();
        let sql = "INSERT INTO actors (id, scope, name, root_id, host_id, stopped, observes, created_at, record)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (id)
            DO UPDATE SET root_id = ?4, host_id = ?5, stopped = ?6, observes = ?7, record = ?9";
        let Self { id, scope, definition, owner: Owner { root_id, host_id, .. }, stopped, created_at, .. } = &*self;
        let (name, observes) = (&definition.name, self.observes());
        tx.execute(sql, params![id, scope, name, root_id, host_id, stopped, observes, created_at, Json(&*self)])
            .await?;
        participants::update(tx, &self.summary()).await.map(drop)
    }

    async fn record(&mut self, tx: &mut Tx, message: &ActorMessage) -> Result<()> {
        self.recorded += 1;
        let sql = "INSERT INTO actor_messages (actor_id, sequence, id, record) VALUES (?1, ?2, ?3, ?4)";
        tx.execute(sql, params![self.id, self.recorded, message.id, Json(message)]).await?;
        if i64::from(self.messages) < KEPT_MESSAGES {
            self.messages += 1;
            return Ok(());
        }
        let sql = "DELETE FROM actor_messages
            WHERE actor_id = ?1 AND sequence = (SELECT MIN(sequence) FROM actor_messages WHERE actor_id = ?1)";
        tx.execute(sql, params![self.id]).await.map(drop)
    }
}

/// The recipient of an actor's mail, and the name of its cursor in the event log.
fn mailbox(actor_id: &str) -> String {
    format!("actor:{actor_id}")
}

async fn read(db: &Db, id: &str) -> Result<Option<StoredActor>> {
    let row = db.first("SELECT record FROM actors WHERE id = ?1", params![id]).await?;
    row.map(|row| Ok(row.get::<Json<_>>(0)?.0)).transpose()
}

async fn load(db: &Db, id: &str) -> Result<StoredActor> {
    match read(db, id).await? {
        Some(actor) => Ok(actor),
        None => bail!(NotFound, "the actor {id} has been removed; agents.actors() lists the others"),
    }
}

/// The actor, unless it has been stopped, removed or adopted since `epoch`.
async fn owned(db: &Db, id: &str, epoch: i64) -> Result<Option<StoredActor>> {
    Ok(read(db, id).await?.filter(|actor| actor.epoch == epoch && !actor.stopped))
}

impl Store {
    pub async fn actor(&self, id: &str) -> Result<Option<StoredActor>> {
        read(&self.read().await?, id).await
    }

    /// The actor, unless it has been stopped, removed or adopted since `epoch`.
    pub async fn owned_actor(&self, id: &str, epoch: i64) -> Result<Option<StoredActor>> {
        owned(&self.read().await?, id, epoch).await
    }

    pub async fn watch_actor(&self, id: &str) -> Result<Watch> {
        self.watch_inbox(&mailbox(id)).await
    }

    /// The newest entries of an actor's history, oldest first.
    pub async fn actor_messages(&self, id: &str, limit: usize) -> Result<Vec<ActorMessage>> {
        let sql = "SELECT record FROM actor_messages WHERE actor_id = ?1 ORDER BY sequence DESC LIMIT ?2";
        let rows = self.read().await?.query(sql, params![id, limit]).await?;
        rows.iter().rev().map(|row| Ok(row.get::<Json<_>>(0)?.0)).collect()
    }

    pub async fn clear_actor_messages(&self, id: &str) -> Result<StoredActor> {
        let mut tx = self.begin().await?;
        let mut actor = StoredActor { messages: 0, ..load(&tx, id).await? };
        tx.execute("DELETE FROM actor_messages WHERE actor_id = ?1", params![id]).await?;
        actor.save(&mut tx).await?;
        tx.commit().await?;
        Ok(actor)
    }
}
