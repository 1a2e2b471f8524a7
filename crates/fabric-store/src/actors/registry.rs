//! An actor's life: made, found, changed, adopted, stopped and removed.

use fabric_api::{Result, bail, error};

use super::mail::answers;
use super::{ACTORS, Owner, StoredActor, load, mailbox, owned, read};
use crate::{DIRECTORY, Json, Row, Store, Tx, params, participants, subscriptions};

fn actors(rows: Vec<Row>) -> Result<Vec<StoredActor>> {
    rows.iter().map(|row| Ok(row.get::<Json<_>>(0)?.0)).collect()
}

impl StoredActor {
    /// Mail that it has not answered is recorded as dropped, and whoever waits for a reply is told.
    pub(super) async fn stop(&mut self, tx: &mut Tx, reason: &str) -> Result<()> {
        let name = &self.definition.name;
        let fault = error!(Refused, "the actor {name} was {reason} before it answered this message");
        for letter in self.mail(tx).await? {
            self.drop_mail(tx, &letter, fault.clone()).await?;
        }
        self.stopped = true;
        tx.execute("DELETE FROM cursors WHERE name = ?1", params![self.mailbox()]).await?;
        tx.execute("DELETE FROM turns WHERE id = ?1", params![self.id]).await?;
        self.ring(tx);
        self.announce_presence(tx).await
    }

    /// Every session wakes at this ring, and most actors that come or go change nothing for them.
    async fn announce_presence(&self, tx: &mut Tx) -> Result<()> {
        let sql = "SELECT id FROM actors
            WHERE scope = ?1 AND stopped = 0 AND host_id = ?2 AND root_id = ?3 AND id <> ?4 LIMIT 1";
        let Owner { host_id, root_id, .. } = &self.owner;
        if self.observes() || tx.first(sql, params![self.scope, host_id, root_id, self.id]).await?.is_none() {
            tx.ring(ACTORS);
        }
        Ok(())
    }
}

impl Store {
    /// Invariant: no two actors of a scope that are not stopped share a name. Its topics start at the newest event.
    pub async fn create_actor(&self, mut actor: StoredActor) -> Result<StoredActor> {
        let mut tx = self.begin().await?;
        let (sql, name) =
            ("SELECT id FROM actors WHERE scope = ?1 AND name = ?2 AND stopped = 0", &actor.definition.name);
        if tx.first(sql, params![actor.scope, name]).await?.is_some() {
            bail!(Conflict, "there is already an actor named {name}; use it, remove it, or choose another name");
        }
        let sql = "INSERT INTO cursors (name, sequence) VALUES (?1, (SELECT COALESCE(MAX(sequence), 0) FROM events))";
        tx.execute(sql, params![actor.mailbox()]).await?;
        actor.created_at = tx.now();
        participants::enlist(&mut tx, &actor.summary()).await?;
        actor.save(&mut tx).await?;
        actor.announce_presence(&mut tx).await?;
        tx.commit().await?;
        Ok(actor)
    }

    /// Oldest first.
    pub async fn actors(&self, scope: &str) -> Result<Vec<StoredActor>> {
        let sql = "SELECT record FROM actors WHERE scope = ?1 ORDER BY created_at, name";
        actors(self.read().await?.query(sql, params![scope]).await?)
    }

    /// The actor of that name that is not stopped, else the newest that is.
    pub async fn actor_named(&self, scope: &str, name: &str) -> Result<Option<StoredActor>> {
        let sql = "SELECT record FROM actors WHERE scope = ?1 AND name = ?2 ORDER BY stopped, created_at DESC LIMIT 1";
        Ok(actors(self.read().await?.query(sql, params![scope, name]).await?)?.pop())
    }

    /// Up to two actors whose ids start with `prefix`.
    pub async fn actors_by_prefix(&self, prefix: &str) -> Result<Vec<StoredActor>> {
        let sql = "SELECT record FROM actors WHERE id >= ?1 AND id < ?2 LIMIT 2";
        actors(self.read().await?.query(sql, params![prefix, format!("{prefix}{}", char::MAX)]).await?)
    }

    /// The hosts, live or dead, that own a scope's actors.
    pub async fn actor_hosts(&self, scope: &str) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT host_id FROM actors WHERE scope = ?1 AND stopped = 0";
        self.read().await?.query(sql, params![scope]).await?.iter().map(|row| row.get(0)).collect()
    }

    pub async fn actors_of_host(&self, scope: &str, host_id: &str) -> Result<Vec<StoredActor>> {
        let sql = "SELECT record FROM actors WHERE scope = ?1 AND stopped = 0 AND host_id = ?2";
        actors(self.read().await?.query(sql, params![scope, host_id]).await?)
    }

    /// Those of a root's actors that need its session's events, or `None` if it has no actor at all.
    pub async fn observing_actors(&self, root_id: &str) -> Result<Option<Vec<StoredActor>>> {
        let db = self.read().await?;
        let any = "SELECT id FROM actors WHERE root_id = ?1 AND stopped = 0 LIMIT 1";
        if db.first(any, params![root_id]).await?.is_none() {
            return Ok(None);
        }
        let sql = "SELECT record FROM actors WHERE root_id = ?1 AND stopped = 0 AND observes = 1";
        actors(db.query(sql, params![root_id]).await?).map(Some)
    }

    /// Reads, changes and writes an actor in one step. An error from `change` leaves it as it was.
    pub async fn change_actor(
        &self,
        id: &str,
        change: impl FnOnce(&mut StoredActor) -> Result<()>,
    ) -> Result<StoredActor> {
        let mut tx = self.begin().await?;
        let before = load(&tx, id).await?;
        let mut actor = before.clone();
        change(&mut actor)?;
        if actor != before {
            actor.save(&mut tx).await?;
            if actor.definition != before.definition {
                tx.ring(ACTORS);
            }
            tx.commit().await?;
        }
        Ok(actor)
    }

    /// Takes over an actor whose host has died.
    ///
    /// Invariant: of the hosts that saw it at `epoch`, exactly one gets it, and the former owner's writes are refused.
    pub async fn adopt_actor(&self, id: &str, epoch: i64, owner: Owner) -> Result<Option<StoredActor>> {
        let mut tx = self.begin().await?;
        let Some(mut actor) = owned(&tx, id, epoch).await? else { return Ok(None) };
        (actor.owner, actor.epoch) = (owner, epoch + 1);
        actor.interrupt(true);
        participants::enlist(&mut tx, &actor.summary()).await?;
        actor.save(&mut tx).await?;
        actor.ring(&mut tx);
        tx.ring(ACTORS);
        tx.commit().await?;
        Ok(Some(actor))
    }

    /// `reason` completes "the actor was ...".
    pub async fn stop_actor(&self, id: &str, reason: &str) -> Result<StoredActor> {
        let mut tx = self.begin().await?;
        let mut actor = load(&tx, id).await?;
        if !actor.stopped {
            actor.stop(&mut tx, reason).await?;
            actor.save(&mut tx).await?;
            tx.commit().await?;
        }
        Ok(actor)
    }

    /// Forgets an actor that has been stopped, with its history.
    pub async fn remove_actor(&self, id: &str) -> Result<bool> {
        let mut tx = self.begin().await?;
        if !read(&tx, id).await?.is_some_and(|actor| actor.stopped) {
            return Ok(false);
        }
        tx.execute("DELETE FROM actors WHERE id = ?1", params![id]).await?;
        tx.execute("DELETE FROM actor_messages WHERE actor_id = ?1", params![id]).await?;
        tx.defer("DELETE FROM conversations WHERE actor_id = ?1", params![id]).await?;
        tx.execute("DELETE FROM participants WHERE id = ?1", params![id]).await?;
        tx.execute("DELETE FROM inbox WHERE recipient = ?1", params![answers(id)]).await?;
        subscriptions::forget(&mut tx, id).await?;
        tx.ring(crate::inbox::channel(&mailbox(id)));
        tx.ring(DIRECTORY);
        tx.commit().await?;
        Ok(true)
    }
}
