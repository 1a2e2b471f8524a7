//! The subcommands of `/fabric` for actors, templates and logs.

use std::path::Path;

use fabric_api::actions::actors::{Actors, ClearMessages, Export, Import, Messages, Registry, Remove, SetEvents};
use fabric_api::actions::agents::{Cleanup, Log, LogPart};
use fabric_api::actions::participants::{Described, Status, Stop};
use fabric_api::generate::{choices_of, inline_schema};
use fabric_api::text::{clip, word};
use fabric_api::{
    ActorMessage, ActorOrTemplate, Direction, HostEvent, LogLine, LogView, ParticipantKind, Result, bail, error,
};
use fabric_ui::format::{table, usage};
use serde_json::Value;

use super::Bridge;
use super::commands::Command;
use super::completions::{Argument, words};

const ACTOR: Argument = Argument::Participant(&[ParticipantKind::Actor]);
const PREVIEW_LINES: usize = 40;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "actors",
        about: "List the project's actors",
        run: |bridge, _| Box::pin(list(bridge, Registry::Project)),
        argument: Argument::Nothing,
    },
    Command {
        name: "global",
        about: "List your actor templates",
        run: |bridge, _| Box::pin(list(bridge, Registry::Global)),
        argument: Argument::Nothing,
    },
    Command {
        name: "messages",
        about: "Show what an actor was sent and what it answered",
        run: |bridge, line| Box::pin(messages(bridge, line)),
        argument: ACTOR,
    },
    Command {
        name: "clear-messages",
        about: "Empty an actor's history of messages",
        run: |bridge, line| Box::pin(clear_messages(bridge, line)),
        argument: ACTOR,
    },
    Command {
        name: "events",
        about: "Replace the session events that activate an actor: ID [EVENT...]",
        run: |bridge, line| Box::pin(events(bridge, line)),
        argument: Argument::Then(&ACTOR, &Argument::Words(|| choices_of(&inline_schema::<HostEvent>()))),
    },
    Command {
        name: "log",
        about: "Show the end of a log: ID [session|run|all] [--lines N] [--run ID]",
        run: |bridge, line| Box::pin(log(bridge, line)),
        argument: Argument::Then(&Argument::Logged, &Argument::Words(|| words("session run all --lines --run"))),
    },
    Command {
        name: "export-log",
        about: "Copy an agent's or an actor's logs into a directory: ID [PATH]",
        run: |bridge, line| Box::pin(export_log(bridge, line)),
        argument: Argument::Logged,
    },
    Command {
        name: "remove",
        about: "Delete an actor, or stop an agent and remove its worktree",
        run: |bridge, line| Box::pin(remove(bridge, line)),
        argument: Argument::Logged,
    },
    Command {
        name: "kill",
        about: "The same as remove",
        run: |bridge, line| Box::pin(remove(bridge, line)),
        argument: Argument::Logged,
    },
    Command {
        name: "import",
        about: "Make an actor from a template: NAME [as NEW]",
        run: |bridge, line| Box::pin(import(bridge, line)),
        argument: Argument::Template,
    },
    Command {
        name: "export",
        about: "Save an actor as a template: ID [--overwrite]",
        run: |bridge, line| Box::pin(export(bridge, line)),
        argument: Argument::Then(&ACTOR, &Argument::Words(|| words("--overwrite"))),
    },
];

/// The id or name that a line starts with, and the rest. A name with spaces goes in double quotes.
fn target(line: &str) -> Result<(String, &str)> {
    let quoted = line.strip_prefix('"').and_then(|rest| rest.split_once('"'));
    match quoted.or_else(|| line.split_once(char::is_whitespace)).unwrap_or((line, "")) {
        ("", _) => bail!(Invalid, "give a name or an id; /fabric actors lists them"),
        (id, rest) => Ok((id.into(), rest.trim())),
    }
}

/// For a command that takes nothing else.
fn only_target(line: &str) -> Result<String> {
    Ok(target(&format!("\"{}\"", line.trim().trim_matches('"')))?.0)
}

async fn list(bridge: &Bridge, scope: Registry) -> Result<String> {
    let row = |listed: &ActorOrTemplate| match listed {
        ActorOrTemplate::Actor(actor) => {
            let status = if actor.paused.is_some() { "paused".into() } else { word(&actor.status) };
            let missing = actor.missing_capabilities.as_ref().map(|refs| format!("needs {}", refs.join(", ")));
            let trouble = missing.or(actor.last_error.clone()).unwrap_or_default();
            let (queued, trouble) = (format!("{} queued", actor.queued), clip(&trouble, 80).into());
            vec![actor.id.clone(), actor.name.clone(), status, queued, usage(&actor.usage), trouble]
        }
        ActorOrTemplate::Template(template) => {
            let first_line = template.definition.instructions.lines().next().unwrap_or_default();
            vec![template.id.clone(), template.definition.name.clone(), clip(first_line, 60).into()]
        }
    };
    let rows: Vec<_> = bridge.host.act(Actors { scope }).await?.iter().map(row).collect();
    Ok(match scope {
        _ if !rows.is_empty() => table(&rows),
        Registry::Project => "There are no actors.".into(),
        Registry::Global => "There are no templates. /fabric export saves an actor as one.".into(),
    })
}

async fn messages(bridge: &Bridge, line: &str) -> Result<String> {
    let show = |message: &ActorMessage| {
        let data = message.data.as_ref();
        let sent = data.and_then(|data| data["message"].as_str().or(data["text"].as_str()));
        let said = message.error.as_deref().or(message.reason.as_deref()).or(message.text.as_deref()).or(sent);
        let action = match message {
            ActorMessage { error: Some(_), .. } => "failed".into(),
            ActorMessage { stale: Some(true), .. } => "stale".into(),
            _ => word(&message.action),
        };
        let arrow = if message.direction == Direction::In { "→" } else { "←" };
        vec![arrow.into(), message.source.clone(), action, clip(said.unwrap_or_default(), 200).into()]
    };
    let messages = bridge.host.act(Messages { id: only_target(line)?, limit: None }).await?;
    Ok(if messages.is_empty() {
        "It has no messages.".into()
    } else {
        table(&Vec::from_iter(messages.iter().map(show)))
    })
}

async fn clear_messages(bridge: &Bridge, line: &str) -> Result<String> {
    let actor = bridge.host.act(ClearMessages { id: only_target(line)? }).await?;
    Ok(format!("The messages of {} are cleared.", actor.name))
}

async fn events(bridge: &Bridge, line: &str) -> Result<String> {
    let (id, names) = target(line)?;
    let names: Vec<&str> = names.split([' ', ',']).filter(|name| !name.is_empty()).collect();
    let events = fabric_api::parse("events", &Value::from(names.clone()))?;
    bridge.host.act(SetEvents { id: id.clone(), events, scope: Registry::Project }).await?;
    Ok(format!("{id} now watches {}.", if names.is_empty() { "no events".into() } else { names.join(", ") }))
}

async fn log(bridge: &Bridge, line: &str) -> Result<String> {
    let (id, options) = target(line)?;
    let (mut request, mut words) =
        (Log { id, lines: Some(PREVIEW_LINES), ..Log::default() }, options.split_whitespace());
    while let Some(word) = words.next() {
        let misused = || error!(Invalid, "`{word}` is misplaced; write ID [session|run|all] [--lines N] [--run ID]");
        match word {
            "--lines" => request.lines = Some(words.next().and_then(|count| count.parse().ok()).ok_or_else(misused)?),
            "--run" => request.run_id = Some(words.next().ok_or_else(misused)?.into()),
            _ => request.part = Some(serde_json::from_value::<LogPart>(word.into()).map_err(|_| misused())?),
        }
    }
    let text = |lines: &[LogLine]| lines.iter().map(LogLine::to_string).collect::<String>();
    let shown = match bridge.host.act(request).await? {
        LogView::Actor(log) => {
            let run = log.run.map(|run| format!("Run {}:\n{}", run.run_id, text(&run.page.events)));
            text(&log.session) + &run.unwrap_or_default()
        }
        log => text(log.lines()),
    };
    Ok(if shown.is_empty() { "Its log is empty.".into() } else { shown })
}

/// Never replaces a file.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    if from.is_dir() {
        return from
            .read_dir()?
            .try_for_each(|entry| entry.and_then(|entry| copy(&entry.path(), &to.join(entry.file_name()))));
    }
    if from.exists() {
        std::fs::create_dir_all(to.parent().unwrap_or(to))?;
        std::io::copy(&mut std::fs::File::open(from)?, &mut std::fs::File::create_new(to)?)?;
    }
    Ok(())
}

async fn export_log(bridge: &Bridge, line: &str) -> Result<String> {
    let (id, path) = target(line)?;
    let (id, sources) = match bridge.host.act(Log { id, lines: Some(1), ..Log::default() }).await? {
        LogView::Actor(log) => {
            // Reading a log brings its file from another machine.
            for run_id in log.retained_runs {
                let (id, run_id) = (log.actor_id.clone(), Some(run_id));
                bridge.host.act(Log { id, run_id, lines: Some(1), ..Log::default() }).await?;
            }
            (log.actor_id, vec![(log.session_file, "session.jsonl"), (log.log_dir, "runs")])
        }
        LogView::Run(log) => (log.id, vec![(log.log_file, "events.jsonl")]),
    };
    let default = || format!("fabric-log-{}-{}", &id[..8], fabric_api::now());
    let path = if path.is_empty() { default() } else { path.trim_matches('"').into() };
    let directory = fabric_host::config::resolve(&bridge.host.caller().cwd, &path);
    let shown = directory.display().to_string();
    let copying = move || sources.iter().try_for_each(|(from, name)| copy(from.as_ref(), &directory.join(name)));
    match tokio::task::spawn_blocking(copying).await.map_err(std::io::Error::from)? {
        Ok(()) => Ok(format!("The logs are in {shown}.")),
        Err(fault) => bail!(Failed, "cannot copy the logs to {shown}: {fault}; give a new directory"),
    }
}

async fn remove(bridge: &Bridge, line: &str) -> Result<String> {
    let (host, id) = (&bridge.host, only_target(line)?);
    let is_actor = match host.act(Status { id: id.clone() }).await? {
        Described::Participant(who) => who.kind == ParticipantKind::Actor,
        described => matches!(described, Described::Actor(_)),
    };
    if is_actor {
        host.act(Remove { id: id.clone(), scope: Registry::Project }).await?;
        return Ok(format!("Removed {id}."));
    }
    host.act(Stop { id: id.clone() }).await?;
    let saved = host.act(Cleanup { id: id.clone(), delete_branch: None }).await?.saved;
    Ok(format!("Removed {id}.{}", saved.map(|saved| format!(" Its unmerged work is in {saved}.")).unwrap_or_default()))
}

async fn import(bridge: &Bridge, line: &str) -> Result<String> {
    let (name, new_name) = line.rsplit_once(" as ").map_or((line, None), |(name, new)| (name, Some(new)));
    let import = Import { name: Some(only_target(name)?), id: None, new_name: new_name.map(only_target).transpose()? };
    let actor = bridge.host.act(import).await?;
    Ok(format!("{} ({}) is ready.", actor.name, actor.id))
}

async fn export(bridge: &Bridge, line: &str) -> Result<String> {
    let (id, overwrite) = (only_target(&line.replace("--overwrite", ""))?, Some(line.contains("--overwrite")));
    Ok(format!("{} is saved as a template.", bridge.host.act(Export { id, overwrite }).await?.definition.name))
}
