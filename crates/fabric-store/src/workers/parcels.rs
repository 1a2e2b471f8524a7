//! Bytes on their way between machines. They go in pieces, so that a slow link never holds the write lock for long.

use base64::prelude::{BASE64_STANDARD, Engine};
use fabric_api::{Result, error, new_id};

use crate::{Row, Store, params};

pub(crate) const PIECE_BYTES: usize = 256 << 10;

pub(crate) fn pack(piece: &[u8]) -> String {
    BASE64_STANDARD.encode(piece)
}

/// Adds the piece in the row's first column to `bytes`.
pub(crate) fn unpack(row: &Row, bytes: &mut Vec<u8>) -> Result<()> {
    let decoded = BASE64_STANDARD.decode_vec(row.get::<String>(0)?, bytes);
    decoded.map_err(|fault| error!(Failed, "a file in the store is damaged: {fault}"))
}

impl Store {
    /// Gives the parcel's id.
    pub async fn send_parcel(&self, bytes: &[u8]) -> Result<String> {
        let id = new_id();
        for (piece, bytes) in bytes.chunks(PIECE_BYTES).enumerate() {
            let tx = self.begin().await?;
            let sql = "INSERT INTO parcels (id, piece, sent_at, content) VALUES (?1, ?2, ?3, ?4)";
            tx.defer(sql, params![&id, piece, tx.now(), pack(bytes)]).await?;
            tx.commit().await?;
        }
        Ok(id)
    }

    /// Empty once it has been pruned.
    pub async fn parcel(&self, id: &str) -> Result<Vec<u8>> {
        let (db, mut bytes) = (self.read().await?, Vec::new());
        for piece in 0_i64.. {
            let sql = "SELECT content FROM parcels WHERE id = ?1 AND piece = ?2";
            let Some(row) = db.first(sql, params![id, piece]).await? else { break };
            unpack(&row, &mut bytes)?;
        }
        Ok(bytes)
    }
}
