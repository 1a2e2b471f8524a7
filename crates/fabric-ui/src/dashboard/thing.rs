//! Whatever a row can stand for, and how each kind reads.

use std::cell::Cell;

use fabric_api::actions::workflow::{Item, ItemStatus};
use fabric_api::text::{head, word};
use fabric_api::{
    Activity, ActorTemplate, KeyOutline, Millis, Overview, Participant, ParticipantKind, Question, Topic, Usage,
};
use ratatui::style::Style;

use super::settings::Setting;
use crate::paint::{ACCENT, BAD, DIM, GOOD, PLAIN, WARN};
use crate::progress::state;

#[derive(Clone, Copy)]
pub(super) enum Thing<'a> {
    Heading(&'a str),
    /// Everything that is going on, whatever its program.
    Live,
    Program(&'a Activity),
    Phase(&'a Activity, usize),
    Participant(&'a Participant),
    Item(&'a Item),
    Question(&'a Question),
    Topic(&'a Topic),
    Key(&'a KeyOutline),
    Template(&'a ActorTemplate),
    Setting(&'static Setting),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Other,
    Program,
    Phase,
    Participant,
    Item,
    Question,
    Topic,
    Key,
    Template,
}

/// Names a thing from one overview to the next.
#[derive(Clone)]
pub(super) struct Mark {
    pub kind: Kind,
    pub id: String,
    pub phase: Option<usize>,
}

impl Mark {
    pub fn names(&self, thing: Thing) -> bool {
        thing.identity() == (self.kind, &self.id, self.phase)
    }

    pub fn find<'a>(&self, overview: &'a Overview) -> Option<Thing<'a>> {
        (overview.participants.iter().map(Thing::Participant))
            .chain(overview.programs.iter().map(Thing::Program))
            .chain(overview.topics.iter().map(Thing::Topic))
            .chain(overview.keys.iter().map(Thing::Key))
            .chain(overview.templates.iter().map(Thing::Template))
            .find(|thing| self.names(*thing))
    }
}

/// The time of a frame, which notes whether the frame will look different a second later.
pub(super) struct Clock {
    pub now: Millis,
    pub is_shown: Cell<bool>,
}

impl Clock {
    pub fn or_now(&self, end: Option<Millis>) -> Millis {
        end.unwrap_or_else(|| {
            self.is_shown.set(true);
            self.now
        })
    }
}

/// A thing as a row shows it.
#[derive(Default)]
pub(super) struct Look {
    pub glyph: &'static str,
    pub style: Style,
    pub name: String,
    pub state: String,
    pub model: String,
    /// Its start, and its end if it has one.
    pub span: Option<(Millis, Option<Millis>)>,
    pub usage: Option<Usage>,
}

const WORKING: (&str, Style) = ("●", ACCENT);
const WAITING: (&str, Style) = ("○", WARN);
const RESTING: (&str, Style) = ("○", DIM);
const DONE: (&str, Style) = ("✓", GOOD);
const FAILED: (&str, Style) = ("✗", BAD);
const STOPPED: (&str, Style) = ("■", WARN);
/// It ended well, though something in it did not.
const MIXED: (&str, Style) = ("!", WARN);

fn sign(status: &str) -> (&'static str, Style) {
    match status {
        "running" => WORKING,
        "completed" => DONE,
        "failed" | "timed_out" => FAILED,
        "stopped" => STOPPED,
        "queued" | "blocked" => WAITING,
        _ => RESTING,
    }
}

fn look((glyph, style): (&'static str, Style), name: &str, state: String) -> Look {
    Look { glyph, style, name: name.into(), state, ..Look::default() }
}

pub(super) fn joined<T: AsRef<str>>(parts: impl IntoIterator<Item = T>) -> String {
    let parts: Vec<T> = parts.into_iter().collect();
    parts.iter().map(T::as_ref).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

pub(super) fn program_name(program: &Activity) -> String {
    program.name.clone().unwrap_or_else(|| format!("#{}", head(&program.id, 6)))
}

/// Every root is called Main, so one goes by its program and the end of its id.
pub(super) fn root_name(id: &str, overview: &Overview) -> String {
    let root = overview.participants.iter().find(|who| who.id == id);
    let program = root.map_or(id.split(':').next().unwrap_or_default(), |root| &root.runner);
    match overview.session.as_deref() == Some(id) {
        true => "this session".into(),
        false => format!("{program} {}", fabric_api::text::tail(id, 6)),
    }
}

pub(super) fn agents_of<'a>(
    program: &'a Activity,
    phase: Option<usize>,
    overview: &'a Overview,
) -> impl Iterator<Item = &'a Participant> {
    let all = overview.participants.iter().filter(|who| who.program_id.as_ref() == Some(&program.id));
    all.filter(move |who| phase.is_none() || who.phase == phase)
}

pub(super) fn items_of(program: &Activity, phase: Option<usize>) -> impl Iterator<Item = &Item> {
    let phase = phase.and_then(|index| program.phases.get(index));
    program.items.iter().filter(move |item| {
        phase.is_none_or(|phase| item.phase.as_ref().is_some_and(|own| *own == phase.name || item.phase == phase.id))
    })
}

/// A lost agent's time stops at the last that was heard of it.
pub(super) fn end_of(who: &Participant) -> Option<Millis> {
    who.finished_at.or(who.stale.then_some(who.updated_at))
}

pub(super) fn total<'a>(agents: impl IntoIterator<Item = &'a Participant>) -> Usage {
    let mut sum = Usage::default();
    agents.into_iter().for_each(|who| sum += who.usage.unwrap_or_default());
    sum
}

impl<'a> Thing<'a> {
    fn identity(self) -> (Kind, &'a str, Option<usize>) {
        match self {
            Self::Heading(text) => (Kind::Other, text, Some(0)),
            Self::Live => (Kind::Other, "", None),
            Self::Setting(setting) => (Kind::Other, &setting.path, None),
            Self::Program(program) => (Kind::Program, &program.id, None),
            Self::Phase(program, index) => (Kind::Phase, &program.id, Some(index)),
            Self::Participant(who) => (Kind::Participant, &who.id, None),
            Self::Item(item) => (Kind::Item, &item.id, None),
            Self::Question(question) => (Kind::Question, &question.id, None),
            Self::Topic(topic) => (Kind::Topic, &topic.name, None),
            Self::Key(entry) => (Kind::Key, &entry.key, None),
            Self::Template(template) => (Kind::Template, &template.id, None),
        }
    }

    pub fn mark(self) -> Mark {
        let (kind, id, phase) = self.identity();
        Mark { kind, id: id.into(), phase }
    }

    pub fn look(self, overview: &Overview) -> Look {
        match self {
            Self::Heading(text) => look(("", DIM), text, String::new()),
            Self::Live => look(("◆", PLAIN), "All live work", String::new()),
            Self::Program(program) => program_look(program),
            Self::Phase(program, index) => phase_look(program, index, overview),
            Self::Participant(who) => participant_look(who, overview),
            Self::Item(item) => {
                let status = item.status.map(|status| word(&status)).unwrap_or_default();
                let count = item.total.map(|total| format!("{}/{total}", item.completed.unwrap_or(0)));
                let parts = [Some(&status), count.as_ref(), item.current.as_ref(), item.detail.as_ref()];
                look(sign(&status), &item.label, joined(parts.into_iter().flatten()))
            }
            Self::Question(question) => look(("?", WARN), "Question", question.question.clone()),
            Self::Topic(topic) => look(("#", DIM), &topic.name, format!("last event {}", topic.last_sequence)),
            Self::Key(entry) => look(("=", DIM), &entry.key, format!("v{} {}", entry.version, entry.preview)),
            Self::Template(template) => {
                look(("◇", DIM), &template.definition.name, head(&template.definition.instructions, 400).into())
            }
            Self::Setting(setting) => setting.look(overview),
        }
    }
}

fn program_look(program: &Activity) -> Look {
    let (status, counts) = (word(&program.status), program.agents);
    let has_failures = counts.failed > 0 || program.items.iter().any(|item| item.status == Some(ItemStatus::Failed));
    let sign = if sign(&status) == DONE && has_failures { MIXED } else { sign(&status) };
    let state = if counts.total > 0 { format!("{}/{}", counts.completed, counts.total) } else { String::new() };
    let span = Some((program.started_at, program.finished_at));
    Look { span, usage: Some(program.usage), ..look(sign, &program_name(program), state) }
}

fn phase_look(program: &Activity, index: usize, overview: &Overview) -> Look {
    let agents: Vec<&Participant> = agents_of(program, Some(index), overview).collect();
    let items = items_of(program, Some(index)).map(|item| sign(&word(&item.status)));
    let signs: Vec<_> = agents.iter().map(|who| participant_sign(who)).chain(items).collect();
    let count = |sign| signs.iter().filter(|each| **each == sign).count();
    let (phase, own) = (&program.phases[index], sign(&word(&program.status)));
    let sign = match () {
        () if count(FAILED) > 0 => FAILED,
        () if count(WORKING) > 0 => WORKING,
        () if index + 1 == program.phases.len() && own != DONE => own,
        () if count(STOPPED) > 0 => MIXED,
        () if count(DONE) < signs.len() => WAITING,
        () => DONE,
    };
    let expected = phase.total.unwrap_or(0).max(signs.len() as u64);
    let state = if expected > 0 { format!("{}/{expected}", count(DONE)) } else { String::new() };
    let end = agents.iter().try_fold(0, |latest, who| Some(end_of(who)?.max(latest)));
    let span = agents.first().map(|first| (first.started_at, end));
    Look { span, usage: Some(total(agents)), ..look(sign, &phase.name, state) }
}

fn participant_sign(who: &Participant) -> (&'static str, Style) {
    match who {
        Participant { stale: true, kind: ParticipantKind::Agent, .. } => FAILED,
        Participant { stale: true, .. } | Participant { kind: ParticipantKind::Root, finished_at: Some(_), .. } => {
            RESTING
        }
        Participant { waiting: Some(_), .. } => WAITING,
        _ => sign(&who.status),
    }
}

fn participant_look(who: &Participant, overview: &Overview) -> Look {
    let model = who.model.clone().unwrap_or_default();
    let base = Look { model, usage: who.usage, ..look(participant_sign(who), &who.name, state(who)) };
    match who.kind {
        ParticipantKind::Agent => Look { span: Some((who.started_at, end_of(who))), ..base },
        ParticipantKind::Actor => Look { name: format!("@{}", who.name), ..base },
        ParticipantKind::Root => {
            let state = if who.finished_at.is_some() { "ended".into() } else { state(who) };
            let lineage = overview.participants.iter().filter(|each| each.root_id == who.id);
            Look { name: root_name(&who.id, overview), state, usage: Some(total(lineage)), ..base }
        }
    }
}
