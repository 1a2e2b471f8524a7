//! `/fabric` and its subcommands.

use fabric_api::actions::agents::Log;
use fabric_api::actions::participants::{Described, List, Members, Scope, Stop};
use fabric_api::pi_wire::NotifyLevel;
use fabric_api::text::{head, suggest, word};
use fabric_api::{LogView, ParticipantKind, Result, bail};
use fabric_ui::dashboard::View;
use fabric_ui::format::{table, usage};
use fabric_ui::progress::state;
use futures::future::BoxFuture;

use super::Bridge;
use super::completions::{Argument, words};

/// How many of the newest agents `/fabric agents` lists.
const LISTED: usize = 40;

pub(super) struct Command {
    pub name: &'static str,
    pub about: &'static str,
    /// Takes the rest of the line, and gives the text to show. An empty one is not shown.
    pub run: for<'a> fn(&'a Bridge, &'a str) -> BoxFuture<'a, Result<String>>,
    pub argument: Argument,
}

const COMMANDS: &[Command] = &[
    Command {
        name: "dashboard",
        about: "Watch and steer programs, agents and actors",
        run: |bridge, _| Box::pin(bridge.open_dashboard(View::Activity)),
        argument: Argument::Nothing,
    },
    Command {
        name: "settings",
        about: "Change the global or the project's settings",
        run: |bridge, _| Box::pin(bridge.open_dashboard(View::Settings)),
        argument: Argument::Nothing,
    },
    Command {
        name: "status",
        about: "Show this session's settings and what is running",
        run: |bridge, _| Box::pin(status(bridge)),
        argument: Argument::Nothing,
    },
    Command {
        name: "reload",
        about: "Read fabric.json and the MCP servers again",
        run: |bridge, _| {
            Box::pin(async { bridge.host.reload().await.map(|()| "Fabric has read its settings again.".into()) })
        },
        argument: Argument::Nothing,
    },
    Command {
        name: "agents",
        about: "List this session's agents",
        run: |bridge, _| Box::pin(agents(bridge)),
        argument: Argument::Nothing,
    },
    Command {
        name: "stop",
        about: "Stop an agent or an actor",
        run: |bridge, id| Box::pin(stop(bridge, id)),
        argument: Argument::Participant(&[ParticipantKind::Agent, ParticipantKind::Actor]),
    },
    Command {
        name: "prewalk",
        about: "Have another model go on after Main's first change",
        run: |bridge, rest| Box::pin(bridge.host.prewalk_command(rest)),
        argument: Argument::Words(|| words("--status --off")),
    },
    Command {
        name: "attach",
        about: "Show the command that opens an agent's terminal",
        run: |bridge, id| Box::pin(attach(bridge, id)),
        argument: Argument::Participant(&[ParticipantKind::Agent]),
    },
];

pub(super) fn all() -> impl Iterator<Item = &'static Command> {
    COMMANDS.iter().chain(super::actor_commands::COMMANDS)
}

pub(super) async fn run(bridge: &Bridge, line: &str) -> Result<()> {
    let (name, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    let default = if bridge.screen.exists { "dashboard" } else { "status" };
    let name = if name.is_empty() { default } else { name };
    let Some(command) = all().find(|command| command.name == name) else {
        bail!(Invalid, "there is no /fabric {name}; {}", suggest(name, all().map(|command| command.name)));
    };
    let text = (command.run)(bridge, rest.trim()).await?;
    if !text.is_empty() {
        bridge.pi.notify(NotifyLevel::Info, &text);
    }
    Ok(())
}

async fn status(bridge: &Bridge) -> Result<String> {
    let (host, settings) = (&bridge.host, bridge.host.settings()?);
    let members = host.act(Members::default()).await?;
    let root_id = host.caller().root_id.clone();
    let count = |kind, own| members.iter().filter(|who| who.kind == kind && (who.root_id == root_id) == own).count();
    let (agents, actors) = (count(ParticipantKind::Agent, true), count(ParticipantKind::Actor, true));
    let project = host.config.project();
    let rows = [
        ("Fabric", env!("CARGO_PKG_VERSION").into()),
        ("Session", root_id.clone()),
        ("Project", format!("{} (trust: {})", project.root.display(), word(&host.config.trust()?))),
        ("Settings", project.user_settings_file().display().to_string()),
        ("Full code mode", if settings.full_code_mode { "on" } else { "off" }.into()),
        ("Live agents", format!("{agents} ({} run at a time)", settings.agents.max_concurrent)),
        ("Actors", actors.to_string()),
        ("Other sessions", count(ParticipantKind::Root, false).to_string()),
    ];
    Ok(table(&rows.map(|(name, value)| vec![name.into(), value])))
}

async fn agents(bridge: &Bridge) -> Result<String> {
    let row = |agent: &Described| match agent {
        Described::Run(run) => {
            vec![head(&run.handle.id, 8).into(), run.handle.name.clone(), word(&run.handle.status), usage(&run.usage)]
        }
        Described::Actor(actor) => vec![actor.id.clone(), actor.name.clone(), word(&actor.status), usage(&actor.usage)],
        Described::Participant(who) => {
            vec![head(&who.id, 8).into(), who.name.clone(), state(who), usage(&who.usage.unwrap_or_default())]
        }
    };
    let agents = bridge.host.act(List { scope: Some(Scope::Lineage) }).await?;
    let older = agents.len().saturating_sub(LISTED);
    let listing = table(&agents[older..].iter().map(row).collect::<Vec<_>>());
    Ok(match older {
        _ if agents.is_empty() => "This session has started no agents.".into(),
        0 => listing,
        _ => format!("{older} older agents are not shown.\n{listing}"),
    })
}

fn required(id: &str) -> Result<String> {
    if id.is_empty() {
        bail!(Invalid, "give an id, or its start; /fabric agents lists them");
    }
    Ok(id.into())
}

async fn stop(bridge: &Bridge, id: &str) -> Result<String> {
    bridge.host.act(Stop { id: required(id)? }).await?;
    Ok(format!("Stopped {id}."))
}

async fn attach(bridge: &Bridge, id: &str) -> Result<String> {
    // Unlike its status, its log has the whole record of an agent that a child or another session started.
    let command = match bridge.host.act(Log { id: required(id)?, lines: Some(1), ..Log::default() }).await? {
        LogView::Run(log) => log.status.handle.attach_command,
        LogView::Actor(_) => None,
    };
    Ok(command
        .unwrap_or_else(|| format!("{id} has no terminal here; start an agent with transport: \"tmux\" for one.")))
}
