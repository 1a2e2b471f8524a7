//! Gathers what the dashboard and the widget show, again whenever it changes. Nothing is read while nobody looks.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use fabric_api::actions::actors::{Actors, Registry};
use fabric_api::actions::mesh::Read;
use fabric_api::{
    Activity, ActorOrTemplate, Focus, Overview, Participant, ParticipantKind, ProgramStatus, Residency, Result,
};
use fabric_store::{EVENTS, KEYS, Store, StoredRun, Watch};
use futures::future::select_all;
use tokio::sync::watch;

use crate::participants::{directory, refresh};
use crate::redact::{redact, redact_value};
use crate::upkeep::persist;
use crate::{DirectoryWatch, Host, mesh};

/// The least time between two overviews of the same focus.
const PAUSE: Duration = Duration::from_millis(80);
const RETRY: Duration = Duration::from_secs(2);
const LISTED_KEYS: usize = 500;
const KEY_CHARS: usize = 2000;
const LISTED_EVENTS: usize = 50;

struct Changes<'a> {
    directory: DirectoryWatch<'a>,
    others: Vec<Watch>,
}

impl<'a> Changes<'a> {
    async fn watch(host: &'a Host, focus: &Focus) -> Result<Self> {
        let store = host.store().await?;
        let mut others = vec![store.watch_questions().await?];
        if focus.topology {
            others.extend([store.watch(EVENTS).await?, store.watch(KEYS).await?]);
        }
        Ok(Self { directory: host.watch_directory().await?, others })
    }

    async fn next(&mut self) -> Result<()> {
        tokio::select! {
            changed = self.directory.changed() => changed,
            _ = select_all(self.others.iter_mut().map(|watch| Box::pin(watch.changed()))) => Ok(()),
        }
    }
}

impl Host {
    /// Shows an overview now and after each change of the project or the focus, for as long as there is a focus.
    pub async fn follow_overview(&self, mut focused: watch::Receiver<Focus>, show: impl Fn(Overview) + Sync) {
        loop {
            let focus = focused.borrow_and_update().clone();
            let following = async {
                // The overview itself says what is wrong.
                _ = self.follow(&focus, &show).await;
                show(self.overview(&focus).await);
                tokio::time::sleep(RETRY).await;
            };
            tokio::select! {
                () = following => {}
                changed = focused.changed() => if changed.is_err() { return },
            }
        }
    }

    async fn follow(&self, focus: &Focus, show: &(impl Fn(Overview) + Sync)) -> Result<()> {
        let mut changes = Changes::watch(self, focus).await?;
        loop {
            let began = Instant::now();
            show(self.overview(focus).await);
            // However large the project, looking at it leaves most of this thread to its agents.
            tokio::time::sleep(PAUSE.max(4 * began.elapsed())).await;
            changes.next().await?;
        }
    }

    /// Shows this root's actors and its durable agents and programs, now and after each change.
    pub async fn follow_lasting(&self, show: impl Fn(Vec<Participant>) + Sync) {
        let following = || async {
            let mut changes = self.watch_directory().await?;
            loop {
                let (began, root_id) = (Instant::now(), &self.caller().root_id);
                let lasts = |who: &Participant| match who.kind {
                    ParticipantKind::Actor => true,
                    _ => who.residency == Some(Residency::Durable) && !who.stale,
                };
                show(directory(self).await?.into_iter().filter(|who| who.root_id == *root_id && lasts(who)).collect());
                // This goes on for as long as the session does, so it takes far less of the thread than a dashboard.
                tokio::time::sleep(5 * PAUSE.max(10 * began.elapsed())).await;
                changes.changed().await?;
            }
        };
        persist(following).await
    }

    /// As much as can be read: a broken store still leaves the settings that may mend it.
    async fn overview(&self, focus: &Focus) -> Overview {
        let session = self.root.lock().as_ref().map(|root| root.id.clone());
        let mut overview = Overview { session, ..Overview::default() };
        let settings = if focus.settings { self.config.files() } else { Ok(Vec::new()) };
        let settings = settings.map(|files| overview.settings = files);
        overview.problem = settings.and(self.gather(focus, &mut overview).await).err().map(|fault| fault.message);
        overview
    }

    async fn gather(&self, focus: &Focus, overview: &mut Overview) -> Result<()> {
        let (store, everyone) = (self.store().await?, directory(self).await?);
        // An actor waits to be adopted; anyone else whose host died is part of the past.
        overview.participants =
            everyone.into_iter().filter(|who| !who.stale || who.kind == ParticipantKind::Actor).collect();
        overview.questions = store.questions().await?;
        self.gather_programs(store, focus, overview).await?;
        self.gather_ended(store, focus, overview).await?;
        for actor in overview.participants.iter().filter(|who| who.kind == ParticipantKind::Actor) {
            overview.actors.extend(store.actor(&actor.id).await?.map(|actor| (actor.id, actor.definition)));
        }
        if focus.topology {
            gather_mesh(store, focus, overview).await?;
        }
        if focus.topology || !overview.actors.is_empty() {
            for entry in self.act(Actors { scope: Registry::Global }).await? {
                if let ActorOrTemplate::Template(template) = entry {
                    overview.templates.push(*template);
                }
            }
        }
        Ok(())
    }

    /// The newest programs, and any older one that is still at work or in focus.
    async fn gather_programs(&self, store: &Store, focus: &Focus, overview: &mut Overview) -> Result<()> {
        let mut programs = store.newest_programs(focus.programs).await?;
        overview.has_earlier = programs.len() == focus.programs;
        let mut listed: HashSet<String> = programs.iter().map(|(program, _)| program.id.clone()).collect();
        let at_work = overview.participants.iter().map(|who| &who.program_id);
        let asking = overview.questions.iter().map(|question| &question.program_id);
        for id in at_work.chain(asking).chain([&focus.program]).flatten().collect::<HashSet<_>>() {
            if listed.insert(id.clone()) {
                programs.extend(store.program_activity(id).await?);
            }
        }
        programs.sort_by_key(|(program, _)| -program.started_at);
        for (mut program, host_id) in programs {
            if program.finished_at.is_none() && !store.is_alive(&host_id).await? {
                mark_lost(&mut program);
            }
            // A resume that was refused leaves the program as it was, and its reason in the run that carried it.
            if Some(&program.id) == focus.program.as_ref()
                && let Some(StoredRun { record, .. }) = store.run(&program.id).await?
                && program.finished_at.is_some_and(|end| end < record.started_at)
            {
                program.error = record.error.or(program.error);
            }
            overview.programs.push(program);
        }
        Ok(())
    }

    /// Adds those in focus who have left the directory.
    async fn gather_ended(&self, store: &Store, focus: &Focus, overview: &mut Overview) -> Result<()> {
        let program = overview.programs.iter().find(|program| Some(&program.id) == focus.program.as_ref());
        let mut more: Vec<Participant> = Vec::new();
        if let Some(program) = program {
            more.extend(store.program_agents(program).await?);
        }
        for id in [program.map(|program| &program.root_id), focus.participant.as_ref()] {
            let Some(id) = id else { continue };
            more.extend(store.participants_by_prefix(id).await?.into_iter().find(|who| who.id == *id));
        }
        if focus.topology {
            let everyone = overview.participants.iter().chain(&more);
            for root in everyone.map(|who| who.root_id.clone()).collect::<HashSet<_>>() {
                more.extend(store.lineage(&root).await?);
            }
        }
        // The stored order is kept, and the fresher entries of the live ones are put over it.
        more = refresh(self, more).await?;
        more.append(&mut overview.participants);
        let mut seen = HashSet::new();
        more.retain(|who| seen.insert(who.id.clone()));
        more.sort_by_key(|who| who.started_at);
        overview.participants = more;
        Ok(())
    }
}

/// A program whose host died ended at the last that was heard of it.
fn mark_lost(program: &mut Activity) {
    let calls = program.calls.iter().map(|call| call.finished_at.unwrap_or(call.started_at));
    let last = calls.chain(program.feed.iter().map(|line| line.at)).max();
    (program.status, program.finished_at) = (ProgramStatus::Failed, last.or(Some(program.started_at)));
    program.error = Some("its host died before it finished".into());
}

async fn gather_mesh(store: &Store, focus: &Focus, overview: &mut Overview) -> Result<()> {
    overview.topics = store.topics().await?;
    overview.topics.retain(|topic| !mesh::is_reserved_topic(&topic.name));
    overview.keys = store.key_outlines(LISTED_KEYS, KEY_CHARS).await?;
    for entry in &mut overview.keys {
        entry.preview = match serde_json::from_str(&entry.preview) {
            Ok(mut value) => {
                redact_value(&mut value);
                value.to_string()
            }
            Err(_) => redact(&entry.preview).into(),
        };
    }
    if focus.topic.is_some() {
        let newest = Read { topic: focus.topic.clone(), limit: Some(LISTED_EVENTS), after: None, to: None };
        overview.events = store.events(&newest).await?;
        for event in &mut overview.events {
            event.text = event.text.as_deref().map(|text| redact(text).into());
            event.data.iter_mut().for_each(redact_value);
        }
    }
    Ok(())
}
