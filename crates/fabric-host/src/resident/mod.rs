//! The hidden host that keeps durable work going after its session has ended.
//!
//! - It is started on need, with its starter's settings, environment and tool limits, and no terminal.
//! - It is in no directory. Its participants are, and they are reached like any others.
//! - It exits once it has had nothing to do for a while.

mod detach;
mod process;

use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Action, ErrorKind, Result, bail};
use tokio::sync::{Mutex, watch};

pub(crate) use self::detach::{Assignment, detach, is_detached, revive_orphans};
pub use self::process::{RESIDENT_SUBCOMMAND, serve_as_resident};
use crate::config::{Project, Trust};
use crate::dispatch::Call;
use crate::participants::forward_to_host;
use crate::{Caller, Host, Inheritance, budgets};

const IDLE_GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Residency {
    /// The id of the resident host that this host has started.
    started: Mutex<Option<String>>,
    /// How many things keep this host, if it is a resident one, from exiting.
    duties: watch::Sender<usize>,
}

/// Keeps a resident host from exiting.
pub(crate) struct Duty(watch::Sender<usize>);

impl Drop for Duty {
    fn drop(&mut self) {
        self.0.send_modify(|duties| *duties -= 1);
    }
}

impl Host {
    pub(crate) fn duty(&self) -> Duty {
        self.residency.duties.send_modify(|duties| *duties += 1);
        Duty(self.residency.duties.clone())
    }

    async fn idle(&self) {
        let mut duties = self.residency.duties.subscribe();
        loop {
            _ = duties.wait_for(|duties| *duties == 0).await;
            if tokio::time::timeout(IDLE_GRACE, duties.changed()).await.is_err() {
                return;
            }
        }
    }
}

impl Residency {
    /// Later durable work gets a new resident host, with the settings of that time.
    pub async fn forget(&self) {
        *self.started.lock().await = None;
    }
}

/// Refuses durable work where it cannot be had.
pub(crate) async fn check(call: &Call) -> Result<()> {
    call.mesh().await?;
    Project::require_utf8(&call.caller.cwd)?;
    if call.host.config.trust()? == Trust::Refused {
        bail!(Denied, "durable work is refused in a project that is not trusted; run `fabric trust`");
    }
    Ok(())
}

/// The caller as another host must see it: with its model, and with the limits of its program.
pub(crate) fn travelling(call: &Call) -> Caller {
    let (limits, model) = (budgets::limits_of(call).to_vec(), call.own_model());
    Caller { limits, model, ..Caller::clone(&call.caller) }
}

/// Has this host's resident host perform an authorized action, and starts that host if need be.
pub(crate) async fn perform<A: Action>(call: &Call, action: &A) -> Result<A::Output> {
    let call = Call { caller: Arc::new(travelling(call)), forwarded: false, ..call.clone() };
    let send = || async { forward_to_host(&call, &resident_id(&call.host).await?, "durable work", action).await };
    match send().await {
        // It went idle and left just as the command was posted.
        Err(fault) if fault.kind == ErrorKind::Stale => send().await,
        result => result,
    }
}

async fn resident_id(host: &Host) -> Result<String> {
    let mut started = host.residency.started.lock().await;
    match &*started {
        Some(id) if host.store().await?.is_alive(id).await? => Ok(id.clone()),
        _ => {
            let inheritance = Inheritance { caller: Caller::clone(&host.caller()), sources: host.config.sources() };
            Ok(started.insert(process::start(host, inheritance, None).await?).clone())
        }
    }
}
