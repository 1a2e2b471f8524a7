//! A run's terminal: when it opens, and what a person's typing there does.

use fabric_api::{DeliverAs, LogEvent, Result, Runner, Transport, bail};
use fabric_runners::transport::Pane;

use super::{Command, Driver};

/// The next line from a pane, or `Some(None)` once it is closed. Cancel-safe.
pub(super) async fn typed(pane: &mut Option<Pane>) -> Option<Option<String>> {
    Some(pane.as_mut()?.typed().await)
}

impl Driver {
    pub(super) fn lacks_pane(&self) -> bool {
        self.plan.transport != Transport::Process && self.pane.is_none()
    }

    pub(super) async fn open_pane(&mut self) -> Result<()> {
        let (host, plan) = (&self.call.host, &self.plan);
        let pane = Pane::open(plan.transport, &host.executable, &plan.launch.id, &plan.name, &plan.launch.cwd).await?;
        let mut record = self.run.record();
        record.handle.attach_command = Some(pane.attach_command().into());
        // Other hosts read the stored record, as a session does of its durable agents.
        if plan.activation.is_none() && plan.taken.is_none() {
            host.store().await?.revise_run(&record).await?;
        }
        self.pane = Some(pane);
        self.update(|own| own.handle.attach_command = record.handle.attach_command);
        Ok(())
    }

    pub(super) fn on_typed(&mut self, line: Option<String>) -> Result<()> {
        match line {
            Some(_) if self.plan.runner == Runner::Veda => {
                self.note(LogEvent::Notice { text: "Veda takes no steering".into() });
            }
            Some(line) => self.obey(Command::Send(DeliverAs::Steer, line)),
            None => bail!(Cancelled, "its terminal was closed"),
        }
        Ok(())
    }
}
