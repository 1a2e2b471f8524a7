//! What Pi offers while a `/fabric` command is being typed.

use fabric_api::actions::actors::{Actors, Registry};
use fabric_api::actions::participants::Members;
use fabric_api::pi_wire::Completion;
use fabric_api::{ActorOrTemplate, Participant, ParticipantKind, Result};
use fabric_host::Host;
use fabric_ui::format::fit;

use super::commands::all;

const OFFERED: usize = 50;

/// What can be completed after a command's name.
pub(super) enum Argument {
    Nothing,
    /// A live one.
    Participant(&'static [ParticipantKind]),
    /// An actor, or an agent of this session, ended or not.
    Logged,
    Template,
    /// Any of these, each once.
    Words(fn() -> Vec<String>),
    Then(&'static Argument, &'static Argument),
}

pub(super) fn words(words: &str) -> Vec<String> {
    words.split(' ').map(String::from).collect()
}

fn offer(value: &str, label: &str, description: &str) -> Completion {
    Completion { value: value.into(), label: fit(label, 40), description: fit(description, 100) }
}

pub(super) async fn complete(host: &Host, line: &str) -> Result<Vec<Completion>> {
    let (before, typed) = line.split_at(line.rfind(' ').map_or(0, |space| space + 1));
    let given: Vec<&str> = before.split_whitespace().collect();
    let argument = all().find(|command| Some(&command.name) == given.first()).map(|command| &command.argument);
    let candidates = match (argument, given.len()) {
        (_, 0) => all().map(|command| offer(command.name, command.name, command.about)).collect(),
        (Some(Argument::Then(first, _)), 1) => candidates(host, first).await?,
        (Some(Argument::Then(_, rest)), _) => candidates(host, rest).await?,
        (Some(argument), 1) => candidates(host, argument).await?,
        _ => Vec::new(),
    };
    // Pi takes Enter as a choice while anything is offered, so a finished argument gets no offers.
    let is_finished = !given.is_empty() && candidates.iter().any(|candidate| candidate.value == typed);
    let fits = |Completion { value, label, .. }: &Completion| {
        !is_finished && !given.contains(&value.as_str()) && (value.starts_with(typed) || label.starts_with(typed))
    };
    let whole_line = |candidate: Completion| Completion { value: format!("{before}{}", candidate.value), ..candidate };
    Ok(candidates.into_iter().filter(fits).take(OFFERED).map(whole_line).collect())
}

async fn candidates(host: &Host, argument: &Argument) -> Result<Vec<Completion>> {
    let live = |kinds: &[ParticipantKind]| host.act(Members { kinds: Some(kinds.into()), ..Members::default() });
    let participant = |who: &Participant| offer(&who.id, &who.name, &format!("{} · {}", who.id, who.status));
    Ok(match argument {
        Argument::Nothing | Argument::Then(..) => Vec::new(),
        Argument::Participant(kinds) => live(kinds).await?.iter().map(participant).collect(),
        Argument::Logged => {
            let (actors, agents) = (live(&[ParticipantKind::Actor]).await?, host.lineage().await?);
            actors.iter().chain(agents.iter().rev()).map(participant).collect()
        }
        Argument::Template => {
            let template = |listed: &ActorOrTemplate| {
                let ActorOrTemplate::Template(template) = listed else { return None };
                Some(offer(&template.definition.name, &template.definition.name, &template.definition.instructions))
            };
            host.act(Actors { scope: Registry::Global }).await?.iter().filter_map(template).collect()
        }
        Argument::Words(words) => words().iter().map(|word| offer(word, word, "")).collect(),
    })
}
