//! A program in Pi: the card of its `fabric_exec` call, and the widget above the editor.

use fabric_api::pi_wire::{CardLine, Tone};
use fabric_api::{Activity, CallTrace, Participant};

use crate::format::{duration, fit};
use crate::progress::{live_lines, state};

/// The screen cuts a line to its own width.
const MAX_WIDTH: usize = 240;
const STATUS_LINES: usize = 8;
const BRIEF_CALLS: usize = 5;

pub fn line(text: &str, tone: Tone, detail: bool) -> CardLine {
    CardLine { text: fit(text, MAX_WIDTH), tone, detail }
}

fn status(activity: &Activity, agents: &[Participant], height: usize) -> impl Iterator<Item = CardLine> + use<> {
    let first = if activity.agents.failed > 0 { Tone::Error } else { Tone::Accent };
    let lines = live_lines(activity, agents, MAX_WIDTH, height).into_iter().enumerate();
    lines.map(move |(index, text)| line(&text, if index == 0 { first } else { Tone::Text }, false))
}

/// What `Host::at_work` gives, in a few lines. It is empty when nothing is going on.
pub fn widget(at_work: &[(Option<Activity>, Vec<Participant>)]) -> Vec<CardLine> {
    let height = STATUS_LINES / at_work.iter().filter(|(_, agents)| !agents.is_empty()).count().max(1);
    let group = |(activity, agents): &(Option<Activity>, Vec<Participant>)| {
        let mut background = Activity { name: Some("In the background".into()), ..Activity::default() };
        background.agents.total = agents.len() as u32;
        agents.iter().for_each(|agent| background.usage += agent.usage.unwrap_or_default());
        status(activity.as_ref().unwrap_or(&background), agents, height.max(2))
    };
    at_work.iter().flat_map(group).take(STATUS_LINES).collect()
}

/// Actors in one line, those with work first.
pub fn actors_line(mut actors: Vec<Participant>) -> Option<CardLine> {
    actors.sort_by_key(|actor| actor.status == "idle");
    let parts = actors.iter().map(|actor| format!("@{} {}", actor.name, state(actor)));
    Some(line(&parts.reduce(|text, part| text + " · " + &part)?, Tone::Muted, false))
}

/// Where there is a widget, a running program's status is left to it.
pub fn card(activity: &Activity, agents: &[Participant], has_widget: bool) -> Vec<CardLine> {
    let past = activity.phases.len().saturating_sub(1);
    let phase = |index: usize| {
        let unfinished = agents.iter().filter(|agent| agent.phase == Some(index) && agent.status != "completed");
        let (mark, tone) = match unfinished.map(|agent| agent.finished_at.is_some()).max() {
            None => ('✓', Tone::Muted),
            Some(false) => ('…', Tone::Text),
            Some(true) => ('✗', Tone::Error),
        };
        line(&format!("{mark} {}", activity.phases[index].name), tone, false)
    };
    let mut lines: Vec<CardLine> = (past.saturating_sub(STATUS_LINES)..past).map(phase).collect();
    // A card is drawn for the last time when its program ends, so it cannot follow the agents that go on.
    let height = if activity.finished_at.is_some() {
        1
    } else if has_widget {
        0
    } else {
        STATUS_LINES
    };
    lines.extend(status(activity, agents, STATUS_LINES).take(height));
    if activity.call_count > BRIEF_CALLS as u64 {
        lines.push(line(&format!("{} calls, ending with:", activity.call_count), Tone::Muted, false));
    }
    let first_brief = activity.calls.len().saturating_sub(BRIEF_CALLS);
    for (index, call) in activity.calls.iter().enumerate() {
        let (text, tone) = describe(call);
        lines.push(line(&text, tone, index < first_brief));
    }
    if let Some(newest) = activity.feed.last().filter(|_| activity.finished_at.is_none()) {
        lines.push(line(&newest.text, Tone::Muted, false));
    }
    lines
}

fn describe(call: &CallTrace) -> (String, Tone) {
    let what = format!("{} {}", call.reference, fit(&call.subject, 80));
    let what = what.trim_end();
    match (&call.error, call.finished_at.map(|end| end - call.started_at)) {
        (Some(error), _) => (format!("✗ {what}: {error}"), Tone::Error),
        (None, Some(took @ 100..)) => (format!("✓ {what} ({})", duration(took)), Tone::Muted),
        (None, Some(_)) => (format!("✓ {what}"), Tone::Muted),
        (None, None) => (format!("… {what}"), Tone::Text),
    }
}

#[cfg(test)]
mod tests {
    use fabric_api::AgentCounts;
    use fabric_api::actions::workflow::Phase;

    use super::*;

    #[test]
    fn a_phase_with_a_failure_gets_no_tick_and_the_widget_is_not_repeated() {
        let phase = |name: &str| Phase { name: name.into(), ..Phase::default() };
        let agent = |phase, status: &str| Participant {
            name: "a".into(),
            status: status.into(),
            phase: Some(phase),
            finished_at: (status != "running").then_some(1),
            ..Participant::default()
        };
        let agents = vec![agent(0, "completed"), agent(1, "completed"), agent(1, "failed"), agent(2, "running")];
        let activity = Activity {
            phases: ["Plan", "Review", "Fix"].map(phase).into(),
            agents: AgentCounts { total: 4, completed: 2, failed: 1, reused: 0 },
            ..Activity::default()
        };
        let texts = |lines: Vec<CardLine>| Vec::from_iter(lines.into_iter().map(|line| line.text));
        assert_eq!(texts(card(&activity, &agents, true)), ["✓ Plan", "✗ Review"]);
        let shown = widget(&[(Some(activity), agents), (None, Vec::new())]);
        assert_eq!(shown[0].tone, Tone::Error);
        assert_eq!(texts(shown), ["Fix · 3 of 4 agents done · 1 failed · 0 tokens, $0.00", "  a: running"]);
    }

    #[test]
    fn a_brief_card_has_the_newest_calls_as_single_printable_lines() {
        let call = |index: u64| CallTrace {
            index,
            reference: "pi.bash".into(),
            subject: format!("a\n\x1b[2J{index}"),
            started_at: 0,
            finished_at: (index < 6).then_some(1),
            error: (index == 5).then(|| "exit 1".into()),
        };
        let activity = Activity { calls: (0..7).map(call).collect(), call_count: 7, ..Activity::default() };
        let brief: Vec<_> =
            card(&activity, &[], false).into_iter().filter(|line| !line.detail).map(|line| line.text).collect();
        assert_eq!((brief.len(), brief[0].as_str()), (6, "7 calls, ending with:"));
        assert_eq!(brief[3..], ["✓ pi.bash a ␛[2J4", "✗ pi.bash a ␛[2J5: exit 1", "… pi.bash a ␛[2J6"]);
    }
}
