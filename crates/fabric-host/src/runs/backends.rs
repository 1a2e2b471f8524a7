//! A host's runners, each made on first use.

use std::sync::Arc;

use fabric_api::Runner;
use fabric_native::Native;
use fabric_runners::{Backend, Claude, Pi, Veda};
use parking_lot::Mutex;

use crate::dispatch::Call;

pub(super) const PI_BINARY: &str = "pi";

#[derive(Default)]
pub(crate) struct Backends(Mutex<Made>);

#[derive(Default)]
struct Made {
    pi: Option<Arc<Pi>>,
    claude: Option<Arc<Claude>>,
    native: Option<Arc<Native>>,
}

impl Backends {
    /// Retires warm processes. Conversations that are under way go on.
    pub async fn close(&self) {
        let Made { pi, claude, .. } = std::mem::take(&mut *self.0.lock());
        if let Some(pi) = pi {
            pi.shut_down().await;
        }
        if let Some(claude) = claude {
            claude.shut_down().await;
        }
    }
}

impl Call {
    pub fn backend(&self, runner: Runner) -> Arc<dyn Backend> {
        let (agents, supervisor) = (&self.settings.agents, self.host.supervisor.clone());
        let made = || self.host.backends.0.lock();
        match runner {
            Runner::Pi => {
                let make = || Arc::new(Pi::new(supervisor, PI_BINARY.into(), agents.max_concurrent));
                made().pi.get_or_insert_with(make).clone()
            }
            Runner::Claude => {
                made().claude.get_or_insert_with(|| Arc::new(Claude::new(supervisor, &agents.claude))).clone()
            }
            Runner::Veda => Arc::new(Veda::new(supervisor, &agents.veda)),
            Runner::Native => self.native(),
        }
    }

    pub(super) fn native(&self) -> Arc<Native> {
        let make = || Arc::new(Native::new(self.host.config.project().agent_dir.clone(), self.host.supervisor.clone()));
        self.host.backends.0.lock().native.get_or_insert_with(make).clone()
    }
}
