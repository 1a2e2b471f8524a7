//! Which things each view lists, and in what order. A row is cheap; only the visible ones are ever formatted.

use std::collections::{HashMap, HashSet};

use fabric_api::{Overview, Participant, ParticipantKind};

use super::thing::{Thing, agents_of, end_of, items_of};
use super::{Dashboard, View, settings};

pub(super) struct Row<'a> {
    pub thing: Thing<'a>,
    /// The branches of the tree that lead to it.
    pub stem: String,
}

impl<'a> From<Thing<'a>> for Row<'a> {
    fn from(thing: Thing<'a>) -> Self {
        Self { thing, stem: String::new() }
    }
}

/// Who started whom.
struct Family<'a>(HashMap<&'a str, Vec<&'a Participant>>);

impl<'a> Family<'a> {
    fn of(members: impl Iterator<Item = &'a Participant>) -> Self {
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        members.for_each(|who| children.entry(who.parent_id.as_deref().unwrap_or_default()).or_default().push(who));
        Self(children)
    }

    fn trees(&mut self, tops: impl IntoIterator<Item = &'a Participant>, rows: &mut Vec<Row<'a>>) {
        for top in tops {
            rows.push(Thing::Participant(top).into());
            self.descend(top, "", rows);
        }
    }

    fn descend(&mut self, parent: &Participant, stem: &str, rows: &mut Vec<Row<'a>>) {
        let children = self.0.remove(parent.id.as_str()).unwrap_or_default();
        for (index, child) in children.iter().enumerate() {
            let (branch, below) = if index + 1 == children.len() { ("└ ", "  ") } else { ("├ ", "│ ") };
            rows.push(Row { thing: Thing::Participant(child), stem: format!("{stem}{branch}") });
            if self.0.contains_key(child.id.as_str()) {
                self.descend(child, &format!("{stem}{below}"), rows);
            }
        }
    }
}

/// Those of `members` whose parent is not among them.
fn tops<'a>(members: &[&'a Participant]) -> Vec<&'a Participant> {
    let ids: HashSet<&str> = members.iter().map(|who| who.id.as_str()).collect();
    members.iter().copied().filter(|who| who.parent_id.as_deref().is_none_or(|id| !ids.contains(id))).collect()
}

/// Working agents first, then waiting ones, then those that went wrong.
fn urgency(who: &Participant) -> (bool, bool, bool) {
    (end_of(who).is_some(), who.status == "queued", who.status == "completed")
}

fn section<'a>(rows: &mut Vec<Row<'a>>, heading: &'a str, things: impl Iterator<Item = Thing<'a>>) {
    let mut things = things.peekable();
    rows.extend(things.peek().map(|_| Thing::Heading(heading).into()));
    rows.extend(things.map(Row::from));
}

impl Dashboard {
    pub(super) fn program_rows<'a>(&self, overview: &'a Overview) -> Vec<Row<'a>> {
        let chosen = self.program(overview).map(|program| &program.id);
        let mut rows = vec![Row::from(Thing::Live)];
        for program in &overview.programs {
            rows.push(Thing::Program(program).into());
            let phases = 0..if Some(&program.id) == chosen { program.phases.len() } else { 0 };
            rows.extend(phases.map(|index| Row { thing: Thing::Phase(program, index), stem: "  ".into() }));
        }
        rows
    }

    pub(super) fn rows<'a>(&self, overview: &'a Overview) -> Vec<Row<'a>> {
        let mut rows = match self.view {
            View::Activity => self.activity(overview),
            View::Topology => topology(overview),
            View::Timeline => self.timeline(overview),
            View::Settings => settings::rows(),
        };
        let filter = self.filter.text().to_lowercase();
        if !filter.is_empty() {
            rows.retain_mut(|row| {
                let look = row.thing.look(overview);
                let text = format!("{} {} {}", look.name, look.state, look.model).to_lowercase();
                row.stem.clear();
                let matches = filter.split_whitespace().all(|word| text.contains(word));
                matches && !matches!(row.thing, Thing::Heading(_))
            });
        }
        rows
    }

    fn activity<'a>(&self, overview: &'a Overview) -> Vec<Row<'a>> {
        let (program, phase) = (self.program(overview), self.programs.mark.as_ref().and_then(|mark| mark.phase));
        let of_kind = |kind| overview.participants.iter().filter(move |who| who.kind == kind);
        let is_listed = |who: &&Participant| program.is_some() || who.finished_at.is_none();
        let agents: Vec<&Participant> = of_kind(ParticipantKind::Agent).filter(is_listed).collect();
        let mut tops = program.map_or_else(|| tops(&agents), |program| agents_of(program, phase, overview).collect());
        tops.sort_by_key(|who| urgency(who));

        // A running program also shows what its descendants' programs ask, and the actors that it can be using.
        let under = |root: &String| program.is_none_or(|own| own.root_id == *root && own.finished_at.is_none());
        let questions = overview.questions.iter().filter(|question| under(&question.root_id));
        let actors = of_kind(ParticipantKind::Actor).filter(|who| who.finished_at.is_none() && under(&who.root_id));
        let mut rows: Vec<Row> = questions.map(|question| Thing::Question(question).into()).collect();
        Family::of(agents.into_iter()).trees(tops, &mut rows);
        section(&mut rows, "Items", program.into_iter().flat_map(|own| items_of(own, phase)).map(Thing::Item));
        section(&mut rows, "Actors", actors.map(Thing::Participant));
        rows
    }

    fn timeline<'a>(&self, overview: &'a Overview) -> Vec<Row<'a>> {
        let Some(program) = self.program(overview) else { return Vec::new() };
        let mut agents: Vec<&Participant> = agents_of(program, None, overview).collect();
        agents.sort_by_key(|who| who.phase);
        let (mut family, mut rows) = (Family::of(overview.participants.iter()), Vec::new());
        for group in agents.chunk_by(|a, b| a.phase == b.phase) {
            let phase = group[0].phase.filter(|index| *index < program.phases.len());
            rows.extend(phase.map(|index| Thing::Phase(program, index).into()));
            let first = rows.len();
            family.trees(group.iter().copied(), &mut rows);
            rows[first..].iter_mut().filter(|_| phase.is_some()).for_each(|row| row.stem.insert_str(0, "  "));
        }
        rows
    }
}

fn topology(overview: &Overview) -> Vec<Row<'_>> {
    let mut tops = tops(&overview.participants.iter().collect::<Vec<_>>());
    tops.sort_by_key(|who| (Some(&who.id) != overview.session.as_ref(), end_of(who).is_some()));
    let mut rows = Vec::new();
    Family::of(overview.participants.iter()).trees(tops, &mut rows);
    section(&mut rows, "Templates", overview.templates.iter().map(Thing::Template));
    section(&mut rows, "Topics", overview.topics.iter().map(Thing::Topic));
    section(&mut rows, "Keys", overview.keys.iter().map(Thing::Key));
    rows
}
