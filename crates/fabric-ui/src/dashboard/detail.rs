//! One thing on the whole screen: its facts, then its transcript or its text.

use fabric_api::actions::workflow::Level;
use fabric_api::text::{clip, word};
use fabric_api::{Activity, ActorDefinition, FeedLine, Overview, Participant, ParticipantKind, RunRecord};
use ratatui::text::{Line, Span};

use super::thing::{Clock, Mark, Thing, joined, root_name};
use super::transcript::Transcript;
use crate::format::{duration, fit, usage};
use crate::markdown::markdown;
use crate::paint::{BAD, BOLD, DIM, GOOD, Lines, PLAIN, WARN, indent, paragraph, right};

pub(super) struct Detail {
    pub mark: Mark,
    pub transcript: Option<Transcript>,
    /// How far a text that is no transcript is scrolled.
    top: usize,
}

impl Detail {
    pub fn exists_for(thing: Thing) -> bool {
        matches!(
            thing,
            Thing::Program(_) | Thing::Participant(_) | Thing::Topic(_) | Thing::Key(_) | Thing::Template(_)
        )
    }

    pub fn of(thing: Thing) -> Self {
        let mark = thing.mark();
        let has_log = matches!(thing, Thing::Participant(who) if who.kind != ParticipantKind::Root);
        Self { transcript: has_log.then(|| Transcript::new(&mark.id)), mark, top: 0 }
    }

    pub fn scroll(&mut self, by: isize) {
        match &mut self.transcript {
            Some(transcript) => transcript.below = transcript.below.saturating_add_signed(-by),
            None => self.top = self.top.saturating_add_signed(by),
        }
    }

    pub fn lines(&mut self, thing: Thing, overview: &Overview, clock: &Clock, width: usize, height: usize) -> Lines {
        let record = self.transcript.as_ref().and_then(|transcript| transcript.record.as_ref());
        let mut lines = vec![Line::from(fit(&summary(thing, overview, clock), width))];
        let facts = facts(thing, record, overview).into_iter().filter(|fact| !fact.is_empty());
        lines.extend(facts.map(|fact| Line::styled(fit(&fact, width), DIM)));
        lines.push(Line::styled("─".repeat(width), DIM));
        let height = height.saturating_sub(lines.len());
        match &mut self.transcript {
            Some(transcript) => lines.extend(transcript.lines(width, height)),
            None => {
                let text = text(thing, overview, width);
                self.top = self.top.min(text.len().saturating_sub(height));
                lines.extend(text.into_iter().skip(self.top));
            }
        }
        lines
    }
}

/// A thing's state and figures in one line.
pub(super) fn summary(thing: Thing, overview: &Overview, clock: &Clock) -> String {
    let look = thing.look(overview);
    let mut counts = String::new();
    let state = match thing {
        Thing::Program(Activity { status, agents, .. }) => {
            let done = (agents.total > 0).then(|| format!("{} of {} done", agents.completed, agents.total));
            let failed = (agents.failed > 0).then(|| format!("{} failed", agents.failed));
            counts = joined([failed, done].into_iter().flatten());
            word(status)
        }
        Thing::Key(entry) => format!("version {}, written by {}", entry.version, entry.updated_by.name),
        Thing::Template(_) => "template".into(),
        _ => look.state,
    };
    let time = look.span.map(|(start, end)| duration(clock.or_now(end) - start));
    joined([Some(state), time, look.usage.as_ref().map(usage), Some(counts)].into_iter().flatten())
}

/// What a participant runs on, and how much it has done.
pub(super) fn setup(who: &Participant) -> String {
    let count = |count: Option<u32>, noun: &str| {
        count.map(|count| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
    };
    let parts = [who.model.clone(), Some(who.runner.clone()), who.thinking.map(|level| word(&level) + " effort")];
    let counts = [count(who.turns, "turn"), count(who.tool_calls, "tool call"), count(who.actor_messages, "message")];
    joined(parts.into_iter().chain(counts).flatten())
}

fn facts(thing: Thing, record: Option<&RunRecord>, overview: &Overview) -> Vec<String> {
    match thing {
        Thing::Participant(who) => {
            let changed = record.and_then(|record| record.changes.as_ref()).map(|changes| changes.files.join(", "));
            let attach = record.and_then(|record| record.handle.attach_command.clone());
            let definition = overview.actors.iter().find(|(id, _)| *id == who.id);
            vec![
                setup(who),
                joined([Some(&who.id), who.cwd.as_ref()].into_iter().flatten()),
                joined([who.branch.clone(), changed, attach].into_iter().flatten()),
                definition.map(|(_, definition)| wiring(definition)).unwrap_or_default(),
            ]
        }
        Thing::Program(program) => {
            let origin = joined([program.id.clone(), root_name(&program.root_id, overview)]);
            vec![origin, program.description.clone().unwrap_or_default()]
        }
        Thing::Template(template) => vec![wiring(&template.definition)],
        _ => Vec::new(),
    }
}

fn wiring(definition: &ActorDefinition) -> String {
    let list = |name: &str, items: Vec<String>| (!items.is_empty()).then(|| format!("{name} {}", items.join(", ")));
    let parts = [
        Some(format!("delivery {}", word(&definition.delivery))),
        list("events", definition.events.iter().map(word).collect()),
        list("topics", definition.topics.clone()),
        list("tools", definition.tools.clone().unwrap_or_default()),
    ];
    joined(parts.into_iter().flatten())
}

/// A line of a program's feed, after the time since the program began.
pub(super) fn feed_line(program: &Activity, line: &FeedLine, width: usize) -> Lines {
    let style = match line.level {
        Level::Info => PLAIN,
        Level::Success => GOOD,
        Level::Warning => WARN,
        Level::Error => BAD,
    };
    let at = right(&duration(line.at - program.started_at), 6, DIM).content + " ";
    indent(paragraph(&line.text, style, width.saturating_sub(7)), &at, "       ", DIM)
}

fn text(thing: Thing, overview: &Overview, width: usize) -> Lines {
    match thing {
        Thing::Program(program) => {
            let error = program.error.iter().flat_map(|error| paragraph(error, BAD, width));
            let feed = program.feed.iter().flat_map(|line| feed_line(program, line, width));
            let calls = program.calls.iter().map(|call| match &call.error {
                Some(error) => Span::styled(fit(&format!("{} {}: {error}", call.reference, call.subject), width), BAD),
                None => fit(&format!("{} {}", call.reference, call.subject), width).into(),
            });
            let sections: [(_, Lines); 3] = [
                ("Error", error.collect()),
                ("Feed", feed.collect()),
                ("Newest calls", calls.map(Line::from).collect()),
            ];
            let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
            sections
                .flat_map(|(name, lines)| [vec![Line::styled(name, BOLD)], lines, vec![Line::default()]])
                .flatten()
                .collect()
        }
        Thing::Topic(topic) => {
            let events = overview.events.iter().rev().filter(|event| event.topic == topic.name);
            let event = |event: &fabric_api::MeshEvent| {
                let to = event.to.as_ref().map(|to| format!(" to {to}")).unwrap_or_default();
                let heading = format!("{} {} from {}{to}", event.sequence, event.kind, event.from.name);
                let parts = event.text.iter().cloned().chain(event.data.iter().map(|data| data.to_string()));
                let body = parts.flat_map(|part| paragraph(&clip(&part, 2000), PLAIN, width.saturating_sub(2)));
                [paragraph(&heading, BOLD, width), indent(body.collect(), "  ", "  ", PLAIN)].concat()
            };
            events.flat_map(event).collect()
        }
        Thing::Key(entry) => {
            let pretty = serde_json::from_str(&entry.preview).map(|value: serde_json::Value| format!("{value:#}"));
            paragraph(&pretty.unwrap_or_else(|_| format!("{}…", entry.preview)), PLAIN, width)
        }
        Thing::Template(template) => markdown(&template.definition.instructions, width),
        _ => paragraph("A session's conversation is in its own terminal.", DIM, width),
    }
}
