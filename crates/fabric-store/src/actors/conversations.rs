//! The files of an actor's conversation, for an owner on another machine. They are numbered, and grow in pieces.

use fabric_api::Result;

use super::owned;
use crate::workers::parcels::{PIECE_BYTES, pack, unpack};
use crate::{Store, params};

const PIECES_PER_READ: usize = 64;

impl Store {
    /// Replaces a file's end with `bytes`. `start` is 0, or a length that the stored file has had.
    ///
    /// Invariant: only the owner writes, and a write that is cut off leaves a start of what it meant to leave.
    pub async fn write_conversation(
        &self,
        id: &str,
        epoch: i64,
        file: usize,
        start: usize,
        bytes: &[u8],
    ) -> Result<()> {
        for (start, piece) in (start..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES)) {
            let tx = self.begin().await?;
            if owned(&tx, id, epoch).await?.is_none() {
                break;
            }
            let sql = "DELETE FROM conversations WHERE actor_id = ?1 AND file = ?2 AND start >= ?3";
            tx.defer(sql, params![id, file, start]).await?;
            let sql = "INSERT INTO conversations (actor_id, file, start, content) VALUES (?1, ?2, ?3, ?4)";
            tx.defer(sql, params![id, file, start, pack(piece)]).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Empty if nothing of it was stored.
    pub async fn conversation(&self, id: &str, file: usize) -> Result<Vec<u8>> {
        let (db, mut bytes) = (self.read().await?, Vec::new());
        loop {
            let sql = "SELECT content FROM conversations WHERE actor_id = ?1 AND file = ?2 AND start >= ?3
                ORDER BY start LIMIT ?4";
            let pieces = db.query(sql, params![id, file, bytes.len(), PIECES_PER_READ]).await?;
            pieces.iter().try_for_each(|piece| unpack(piece, &mut bytes))?;
            if pieces.len() < PIECES_PER_READ {
                return Ok(bytes);
            }
        }
    }
}
