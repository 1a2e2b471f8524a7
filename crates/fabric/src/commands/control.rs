//! Commands on the project's participants: `ps`, `wait`, `steer`, `follow-up` and `stop`.

use fabric_api::actions::agents;
use fabric_api::actions::participants::{self, Members};
use fabric_api::text::word;
use fabric_api::{DeliverAs, Participant, ParticipantKind, Result, ResultFormat, RunStatus, bail, now};
use fabric_host::{Host, format_value};
use fabric_ui::format::{dollars, duration, table};
use fabric_ui::progress::state;

use super::Context;

#[derive(clap::Args)]
pub struct Ps {
    /// Also list those whose host is gone
    #[arg(short, long)]
    all: bool,
}

impl Ps {
    pub async fn execute(self, context: &Context) -> Result<()> {
        let members = Members { include_stale: Some(self.all), ..Members::default() };
        context.with_host(async |host| context.show(&host.act(members).await?, |members| listing(members))).await
    }
}

fn listing(members: &[Participant]) -> String {
    if members.is_empty() {
        return "Nobody is active in this project.".into();
    }
    let heading = ["ID", "KIND", "NAME", "STATE", "RUNNER", "MODEL", "AGE", "COST"].map(String::from).to_vec();
    let row = |who: &Participant| {
        vec![
            who.id.clone(),
            word(&who.kind),
            who.name.clone(),
            if who.stale { "stale".into() } else { state(who) },
            who.runner.clone(),
            who.model.clone().unwrap_or_default(),
            duration(now() - who.started_at),
            who.usage.map(|usage| dollars(usage.cost)).unwrap_or_default(),
        ]
    };
    table(&[heading].into_iter().chain(members.iter().map(row)).collect::<Vec<_>>())
}

#[derive(clap::Args)]
pub struct Target {
    /// An id from `fabric ps`, or a unique start of one
    pub id: String,
}

impl Target {
    pub async fn wait(self, context: &Context) -> Result<()> {
        context
            .with_host(async |host| {
                let run = host.act(agents::Wait { id: self.id }).await?;
                let answer =
                    || run.value.as_ref().map_or(run.text.clone(), |value| format_value(value, ResultFormat::Auto));
                context.show(&run, |_| answer())?;
                if run.handle.status != RunStatus::Completed {
                    let (status, error) = (word(&run.handle.status), run.error.as_deref().unwrap_or_default());
                    bail!(Failed, "{} ended as {status}: {error}", run.handle.name);
                }
                Ok(())
            })
            .await
    }

    pub async fn stop(self, context: &Context) -> Result<()> {
        let stop = participants::Stop { id: self.id.clone() };
        context
            .with_host(async |host| context.show(&host.act(stop).await?, |_| format!("{} is stopped.", self.id)))
            .await
    }
}

#[derive(clap::Args)]
pub struct Message {
    /// An id from `fabric ps`, a unique start of one, or `main` if there is just one session
    id: String,
    #[arg(required = true, allow_negative_numbers = true)]
    message: Vec<String>,
}

impl Message {
    pub async fn send(self, mode: DeliverAs, context: &Context) -> Result<()> {
        context
            .with_host(async |host| {
                let id = if self.id == "main" { only_session(host).await? } else { self.id };
                let (target, message) = (id.clone(), self.message.join(" "));
                let receipt = match mode {
                    DeliverAs::Steer => host.act(participants::Steer { id, message, data: None }).await?,
                    _ => host.act(participants::FollowUp { id, message, data: None }).await?,
                };
                context.show(&receipt, |_| format!("{target} has the message."))
            })
            .await
    }
}

async fn only_session(host: &Host) -> Result<String> {
    let mut roots = host.act(Members { kinds: Some(vec![ParticipantKind::Root]), ..Members::default() }).await?;
    if roots.len() != 1 {
        bail!(Invalid, "this project has {} sessions, so `main` names none; take an id from `fabric ps`", roots.len());
    }
    Ok(roots.remove(0).id)
}
