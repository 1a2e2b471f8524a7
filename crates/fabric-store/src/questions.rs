//! Questions to a person, as letters in the inbox. The first answer wins.

use fabric_api::{Millis, Question, Result};

use crate::{Store, Watch, inbox, params};

const OPEN: &str = "questions";

fn answer_inbox(id: &str) -> String {
    format!("answer:{id}")
}

impl Store {
    /// Opens a question, unless it is open already or its answer is waiting.
    pub async fn ask(&self, question: &Question) -> Result<()> {
        let mut tx = self.begin().await?;
        if tx.first("SELECT id FROM inbox WHERE id = ?1", params![answer_inbox(&question.id)]).await?.is_none() {
            inbox::post(&mut tx, OPEN, &question.id, question).await?;
        }
        tx.commit().await
    }

    pub async fn questions(&self) -> Result<Vec<Question>> {
        Ok(self.letters(OPEN, 0).await?.into_iter().map(|letter| letter.body).collect())
    }

    /// Rings when a question opens or closes.
    pub async fn watch_questions(&self) -> Result<Watch> {
        self.watch_inbox(OPEN).await
    }

    /// Closes a question, with its answer or without one. Gives `false` if it was not open.
    pub async fn close_question(&self, id: &str, answer: Option<&str>) -> Result<bool> {
        let mut tx = self.begin().await?;
        if !inbox::remove(&mut tx, id).await? {
            return Ok(false);
        }
        if let Some(answer) = answer {
            inbox::post(&mut tx, &answer_inbox(id), &answer_inbox(id), &answer).await?;
        }
        tx.ring(inbox::channel(OPEN));
        tx.commit_synced().await?;
        Ok(true)
    }

    pub async fn take_answer(&self, id: &str) -> Result<Option<String>> {
        Ok(self.take_letters(&answer_inbox(id)).await?.pop().map(|letter| letter.body))
    }

    /// Forgets what programs that were never resumed, and hosts that died, left in the inbox before `before`.
    pub async fn prune_letters(&self, before: Millis) -> Result<()> {
        let tx = self.begin().await?;
        let sql = "DELETE FROM inbox WHERE posted_at < ?1
            AND (recipient = ?2 OR recipient LIKE 'answer:%' OR recipient LIKE 'host:%')";
        tx.execute(sql, params![before, OPEN]).await?;
        tx.commit().await
    }
}
