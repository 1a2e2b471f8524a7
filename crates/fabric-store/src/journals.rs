//! Programs' journals: pages of text that only the holder of the claim can add to.

use fabric_api::{ErrorKind, Millis, Result, bail};

use crate::{Row, Store, StoredRun, params, runs};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JournalHead {
    pub id: String,
    pub project: String,
    /// The child whose program it is.
    pub owner_id: Option<String>,
    /// The host that has claimed it. The claim lapses if that host dies.
    pub host_id: Option<String>,
    /// Counts claims, and so tells a former holder from the present one.
    pub attempt: i64,
    /// Of all its pages.
    pub digest: String,
    pub used_at: Millis,
}

pub struct JournalPage<'a> {
    /// From 0. The first page creates the journal.
    pub number: usize,
    pub entries: &'a str,
    pub synced: bool,
}

fn head(row: &Row) -> Result<JournalHead> {
    Ok(JournalHead {
        id: row.get(0)?,
        project: row.get(1)?,
        owner_id: row.get(2)?,
        host_id: row.get(3)?,
        attempt: row.get(4)?,
        digest: row.get(5)?,
        used_at: row.get(6)?,
    })
}

impl Store {
    /// Up to two journals whose ids start with `prefix`.
    pub async fn journals_by_prefix(&self, prefix: &str) -> Result<Vec<JournalHead>> {
        let sql = "SELECT id, project, owner_id, host_id, attempt, digest, used_at FROM journals
            WHERE id >= ?1 AND id < ?2 ORDER BY id LIMIT 2";
        self.read()
            .await?
            .query(sql, params![prefix, format!("{prefix}{}", char::MAX)])
            .await?
            .iter()
            .map(head)
            .collect()
    }

    pub async fn journal(&self, id: &str) -> Result<Option<JournalHead>> {
        Ok(self.journals_by_prefix(id).await?.into_iter().find(|head| head.id == id))
    }

    /// The id of the root's program that started or ended last.
    pub async fn last_journal(&self, project: &str) -> Result<Option<String>> {
        let sql = "SELECT id FROM journals WHERE project = ?1 AND owner_id IS NULL ORDER BY used_at DESC LIMIT 1";
        self.read().await?.first(sql, params![project]).await?.map(|row| row.get(0)).transpose()
    }

    /// Claims a journal as it was `seen`, unless another live host holds it.
    ///
    /// Invariant: of hosts that race, one wins, and no earlier holder can write afterwards.
    pub async fn claim_journal(&self, seen: &JournalHead) -> Result<Option<JournalHead>> {
        if let Some(holder) = seen.host_id.as_deref().filter(|holder| *holder != self.host_id())
            && self.is_alive(holder).await?
        {
            return Ok(None);
        }
        let tx = self.begin().await?;
        let sql = "UPDATE journals SET host_id = ?3, attempt = attempt + 1, used_at = ?4 WHERE id = ?1 AND attempt = ?2
            RETURNING id, project, owner_id, host_id, attempt, digest, used_at";
        let claimed = tx.first(sql, params![&seen.id, seen.attempt, self.host_id(), tx.now()]).await?;
        tx.commit().await?;
        claimed.as_ref().map(head).transpose()
    }

    /// Adds a page, or replaces one whose commit was in doubt. A `head` without a host releases the claim.
    ///
    /// Invariant: the page commits together with the digest that covers it, and only under the newest claim.
    pub async fn write_journal(&self, head: &JournalHead, page: JournalPage<'_>) -> Result<()> {
        let Err(fault) = self.commit_page(head, page).await else { return Ok(()) };
        let is_lost = |now: JournalHead| now.attempt != head.attempt || now.host_id.as_deref() != Some(self.host_id());
        if fault.kind == ErrorKind::Failed && self.journal(&head.id).await.is_ok_and(|now| now.is_some_and(is_lost)) {
            bail!(Conflict, "the program {} has been resumed elsewhere", head.id);
        }
        Err(fault)
    }

    /// Waits for no answer but the commit's: without the claim, the page's id is NULL, which its table refuses.
    async fn commit_page(&self, head: &JournalHead, page: JournalPage<'_>) -> Result<()> {
        let JournalHead { id, project, owner_id, host_id, attempt, digest, .. } = head;
        let tx = self.begin().await?;
        if page.number == 0 {
            let sql = "INSERT INTO journals (id, project, owner_id, host_id, attempt, digest, used_at)
                VALUES (?1, ?2, ?3, ?4, ?5, '', ?6) ON CONFLICT (id) DO NOTHING";
            tx.defer(sql, params![id, project, owner_id, self.host_id(), *attempt, tx.now()]).await?;
        }
        let sql = "INSERT INTO journal_pages (journal_id, number, entries)
            VALUES ((SELECT id FROM journals WHERE id = ?1 AND attempt = ?2 AND host_id = ?3), ?4, ?5)
            ON CONFLICT (journal_id, number) DO UPDATE SET entries = ?5";
        tx.defer(sql, params![id, *attempt, self.host_id(), page.number, page.entries]).await?;
        tx.defer("UPDATE journals SET digest = ?2 WHERE id = ?1", params![id, digest]).await?;
        if host_id.is_none() {
            tx.defer("UPDATE journals SET host_id = NULL, used_at = ?2 WHERE id = ?1", params![id, tx.now()]).await?;
        }
        if page.synced { tx.commit_synced().await } else { tx.commit().await }
    }

    /// Gives up a claim without writing.
    pub async fn release_journal(&self, head: &JournalHead) -> Result<()> {
        let tx = self.begin().await?;
        let sql = "UPDATE journals SET host_id = NULL WHERE id = ?1 AND attempt = ?2";
        tx.execute(sql, params![&head.id, head.attempt]).await?;
        tx.commit().await
    }

    pub async fn journal_pages(&self, id: &str) -> Result<Vec<String>> {
        let sql = "SELECT entries FROM journal_pages WHERE journal_id = ?1 ORDER BY number";
        self.read().await?.query(sql, params![id]).await?.iter().map(|row| row.get(0)).collect()
    }

    /// The runs that a program has started, in any attempt.
    pub async fn runs_of_program(&self, id: &str) -> Result<Vec<StoredRun>> {
        let sql = "SELECT runs.record, participants.record, worktree FROM participants JOIN runs USING (id)
            WHERE program_id = ?1";
        self.read().await?.query(sql, params![id]).await?.iter().map(runs::stored_run).collect()
    }

    /// Forgets the journals that were last used before `before`, unless a live host holds them.
    pub async fn forget_journals(&self, before: Millis) -> Result<()> {
        let sql = "SELECT id, project, owner_id, host_id, attempt, digest, used_at FROM journals WHERE used_at < ?1";
        for row in self.read().await?.query(sql, params![before]).await? {
            let JournalHead { id, host_id, attempt, .. } = head(&row)?;
            if let Some(holder) = host_id
                && self.is_alive(&holder).await?
            {
                continue;
            }
            let tx = self.begin().await?;
            if tx.execute("DELETE FROM journals WHERE id = ?1 AND attempt = ?2", params![&id, attempt]).await? > 0 {
                tx.execute("DELETE FROM journal_pages WHERE journal_id = ?1", params![&id]).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::on_each_backend;

    fn page(number: usize, entries: &str) -> JournalPage<'_> {
        JournalPage { number, entries, synced: false }
    }

    fn held_by(host: &str) -> JournalHead {
        JournalHead { id: "p".into(), project: "here".into(), host_id: Some(host.into()), ..JournalHead::default() }
    }

    #[tokio::test]
    async fn a_claim_is_exclusive_and_lapses_with_its_host() {
        on_each_backend(async |place| {
            let (first, second, third) = (place.open("a").await, place.open("b").await, place.open("c").await);
            first.write_journal(&held_by("a"), page(0, "one")).await.unwrap();
            let seen = second.journal("p").await.unwrap().unwrap();
            assert_eq!(second.claim_journal(&seen).await.unwrap(), None);
            first.close().await;
            let claimed = second.claim_journal(&seen).await.unwrap().unwrap();
            assert_eq!(third.claim_journal(&seen).await.unwrap(), None);
            let late = second.write_journal(&held_by("b"), page(1, "late")).await;
            assert_eq!(late.unwrap_err().kind, ErrorKind::Conflict);
            assert_eq!(third.journal_pages("p").await.unwrap(), ["one"]);
            second.write_journal(&JournalHead { host_id: None, ..claimed }, page(1, "two")).await.unwrap();
            assert!(third.claim_journal(&third.journal("p").await.unwrap().unwrap()).await.unwrap().is_some());
            assert_eq!(third.journal_pages("p").await.unwrap(), ["one", "two"]);
            assert_eq!(third.last_journal("here").await.unwrap().as_deref(), Some("p"));
            assert_eq!(third.last_journal("there").await.unwrap(), None);
        })
        .await;
    }

    #[tokio::test]
    async fn retention_spares_a_journal_that_is_in_use() {
        on_each_backend(async |place| {
            let store = place.open("a").await;
            store.write_journal(&held_by("a"), page(0, "one")).await.unwrap();
            store.forget_journals(Millis::MAX).await.unwrap();
            store.release_journal(&store.journal("p").await.unwrap().unwrap()).await.unwrap();
            store.forget_journals(Millis::MAX).await.unwrap();
            assert_eq!((store.journal("p").await.unwrap(), store.journal_pages("p").await.unwrap()), (None, vec![]));
        })
        .await;
    }
}
