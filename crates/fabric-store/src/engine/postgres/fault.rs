//! Which failures are worth another try, and for how long.

use std::error::Error as _;
use std::time::{Duration, Instant};

use fabric_api::{Error, Result, bail, error};
use tokio_postgres::error::{Severity, SqlState};

/// How long a call waits for a server that has gone away.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub enum Fault {
    Disconnected(Error),
    Final(Error),
}

impl Fault {
    pub fn into_error(self) -> Error {
        let (Self::Disconnected(error) | Self::Final(error)) = self;
        error
    }

    /// Pauses before another try, or gives the error that ends the call.
    pub async fn outlast(self, since: &mut Option<Instant>) -> Result<()> {
        match self {
            Self::Final(error) => return Err(error),
            Self::Disconnected(error) if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE => {
                bail!(Timeout, "the store has been out of reach for {} s: {error}", PATIENCE.as_secs())
            }
            Self::Disconnected(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        Ok(())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let severity = error.as_db_error().and_then(|error| error.parsed_severity());
        let failed = error!(Failed, "the store failed: {}", describe(&error));
        if error.is_closed() || matches!(severity, Some(Severity::Fatal | Severity::Panic)) {
            Self::Disconnected(failed)
        } else if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) {
            Self::Final(error!(Timeout, "another connection keeps the store locked; find it in pg_locks and end it"))
        } else {
            Self::Final(failed)
        }
    }
}

/// The library's own text leaves out the cause.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(reported), _) => reported.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

pub fn fenced() -> Error {
    error!(Stale, "this host closed its store, or was cut off for so long that others took over; start it again")
}
