//! The card of a `fabric_exec` call: where the program is, its agents and its newest calls.

use fabric_api::pi_wire::{CardLine, Tone};
use fabric_api::{Activity, CallTrace, Participant};

use crate::format::{duration, fit};
use crate::progress::live_lines;

/// The screen cuts a line to its own width.
const MAX_WIDTH: usize = 240;
const STATUS_LINES: usize = 8;
const BRIEF_CALLS: usize = 5;

pub fn card(activity: &Activity, agents: &[Participant]) -> Vec<CardLine> {
    let line = |text: &str, tone, detail| CardLine { text: fit(text, MAX_WIDTH), tone, detail };
    let done = &activity.phases[..activity.phases.len().saturating_sub(1)];
    let done = &done[done.len().saturating_sub(STATUS_LINES)..];
    let mut lines: Vec<CardLine> =
        done.iter().map(|phase| line(&format!("✓ {}", phase.name), Tone::Muted, false)).collect();
    // A card is drawn for the last time when its program ends, so it cannot follow the agents that go on.
    let agents = if activity.finished_at.is_some() { &[] } else { agents };
    for (index, text) in live_lines(activity, agents, MAX_WIDTH, STATUS_LINES).iter().enumerate() {
        lines.push(line(text, if index == 0 { Tone::Accent } else { Tone::Text }, false));
    }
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
    use super::*;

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
            card(&activity, &[]).into_iter().filter(|line| !line.detail).map(|line| line.text).collect();
        assert_eq!((brief.len(), brief[0].as_str()), (6, "7 calls, ending with:"));
        assert_eq!(brief[3..], ["✓ pi.bash a ␛[2J4", "✗ pi.bash a ␛[2J5: exit 1", "… pi.bash a ␛[2J6"]);
    }
}
