//! A running program in a few lines.

use std::collections::{BTreeSet, HashSet};

use fabric_api::{Activity, Participant, Report, Waiting};

use crate::format::{duration, fit, usage};

/// What an agent is truly doing.
pub fn state(agent: &Participant) -> String {
    match (agent.waiting, &agent.current_tool) {
        _ if agent.stale => "its host is gone".into(),
        (Some(Waiting::Place), _) => "waiting for a place".into(),
        (Some(Waiting::Worker), _) => format!("waiting for a worker ({})", agent.on.as_deref().unwrap_or_default()),
        (Some(Waiting::RateLimit), _) => "rate-limited".into(),
        (Some(Waiting::Retry), _) => "retrying".into(),
        (None, Some(tool)) => format!("in {tool}"),
        (None, None) => match agent.actor_queued {
            Some(count @ 1..) if agent.status == "queued" => format!("{count} queued"),
            Some(count @ 1..) => format!("{}, {count} queued", agent.status),
            _ => agent.status.replace('_', " "),
        },
    }
}

/// The program's line, then one for each live agent, the working ones first. Empty until there is something to show.
pub fn live_lines(activity: &Activity, agents: &[Participant], width: usize, height: usize) -> Vec<String> {
    let counts = activity.agents;
    let phase = activity.phases.iter().enumerate().next_back().map(|(index, phase)| {
        let ended = agents.iter().filter(|agent| agent.phase == Some(index) && agent.finished_at.is_some());
        let count = phase.total.filter(|_| counts.total > 0).map(|total| format!(" {}/{total}", ended.count()));
        format!("{}{}", phase.name, count.unwrap_or_default())
    });
    let mut parts = Vec::from_iter(phase);
    parts.extend(activity.progress.clone());
    if counts.total > 0 {
        parts.push(format!("{} of {} agents done", counts.completed + counts.failed, counts.total));
        parts.extend((counts.failed > 0).then(|| format!("{} failed", counts.failed)));
        parts.push(usage(&activity.usage));
    }
    if parts.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![activity.name.iter().cloned().chain(parts).collect::<Vec<_>>().join(" · ")];
    let mut live: Vec<&Participant> = agents.iter().filter(|agent| agent.finished_at.is_none()).collect();
    live.sort_by_key(|agent| matches!(agent.waiting, Some(Waiting::Place | Waiting::Worker)));
    let shown = if live.len() < height { live.len() } else { height.saturating_sub(2) };
    lines.extend(live[..shown].iter().map(|agent| format!("  {}: {}", agent.name, state(agent))));
    lines.extend((shown < live.len()).then(|| format!("  and {} more", live.len() - shown)));
    lines.iter().map(|line| fit(line, width)).collect()
}

/// Tells of each phase, each wait for a worker and each ended agent once, for output that cannot be redrawn.
#[derive(Default)]
pub struct Narrator {
    phases: usize,
    waited: HashSet<String>,
    ended: HashSet<String>,
}

impl Narrator {
    pub fn news(&mut self, activity: &Activity, agents: &[Participant]) -> Vec<String> {
        let mut news: Vec<(Option<usize>, String)> = Vec::new();
        news.extend(
            activity
                .phases
                .iter()
                .enumerate()
                .skip(self.phases)
                .map(|(i, phase)| (Some(i), format!("== {}", phase.name))),
        );
        self.phases = activity.phases.len();
        for agent in agents.iter().filter(|agent| agent.waiting == Some(Waiting::Worker)) {
            if agent.finished_at.is_none() && self.waited.insert(agent.id.clone()) {
                news.push((agent.phase, format!("{}: {}", agent.name, state(agent))));
            }
        }
        for agent in agents.iter().filter(|agent| agent.finished_at.is_some() && self.ended.insert(agent.id.clone())) {
            let (took, used) = (duration(agent.updated_at - agent.started_at), usage(&agent.usage.unwrap_or_default()));
            news.push((agent.phase, format!("{}: {} after {took}, {used}", agent.name, state(agent))));
        }
        news.sort_by_key(|(phase, _)| *phase);
        news.into_iter().map(|(_, line)| fit(&line, usize::MAX)).collect()
    }
}

/// The closing line of a program that had agents.
pub fn summary(report: &Report, agents: &[Participant]) -> String {
    let counts = report.agents;
    // Actors cost money, but are not counted.
    if counts.total == 0 {
        return format!("{}; id {}", usage(&report.usage), report.id);
    }
    let runners =
        Vec::from_iter(agents.iter().map(|agent| agent.runner.as_str()).collect::<BTreeSet<_>>()).join(" and ");
    let on = if runners.is_empty() { runners } else { format!(" on {runners}") };
    let reused = if counts.reused > 0 { format!(" ({} reused)", counts.reused) } else { String::new() };
    format!(
        "{} of {} agents completed{on}{reused}; {}; id {}",
        counts.completed,
        counts.total,
        usage(&report.usage),
        report.id
    )
}
