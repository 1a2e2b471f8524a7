//! Questions to a person. One waits in the store, so any terminal can answer it and a restart loses neither it nor its
//! answer. No program can answer one, since some of them are approvals.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::actions::workflow::Ask;
use fabric_api::text::printable;
use fabric_api::{Question, Result, bail, error, new_id, now};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::task::AbortOnDropHandle;

use crate::Host;
use crate::dispatch::{Call, Perform};
use crate::redact::redact;
use crate::upkeep::persist;

/// The ids of the questions that this host's programs are waiting on, and whether each has a dialog already.
#[derive(Default)]
pub(crate) struct Asked(Mutex<HashMap<String, bool>>);

/// Withdraws its question when the asker goes away.
struct Open<'a> {
    host: &'a Arc<Host>,
    id: String,
}

impl<'a> Open<'a> {
    /// The id follows from the call that asks: a resumed program finds its question again, and a late answer no other.
    fn new(host: &'a Arc<Host>, content: &str, has_dialog: bool) -> Self {
        let id = |twin: u64| hex::encode(&Sha256::digest(format!("{twin} {content}"))[..6]);
        let mut asked = host.asked.0.lock();
        let id = (0..).map(id).find(|id: &String| !asked.contains_key(id)).expect("the range is endless");
        asked.insert(id.clone(), has_dialog);
        Self { host, id }
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let (host, id) = (self.host.clone(), std::mem::take(&mut self.id));
        self.host.spawn(async move {
            let closed = host.store().await?.close_question(&id, None).await;
            host.asked.0.lock().remove(&id);
            closed.map(drop)
        });
    }
}

/// Asks in a dialog. While the dashboard holds that back, the question can be answered there.
pub(crate) async fn choose(call: &Call, question: &str, choices: &[String]) -> Option<String> {
    let front = &call.host.front;
    tokio::select! {
        answer = front.choose(question, choices) => answer,
        Ok(answer) = post(call, None, question, choices.into(), true), if front.holds_dialogs() => Some(answer),
    }
}

/// `key` is that of the call in its journal.
pub(crate) async fn ask(call: &Call, key: Option<&str>, question: &str, choices: Vec<String>) -> Result<String> {
    post(call, key, question, choices, false).await
}

async fn post(
    call: &Call,
    key: Option<&str>,
    question: &str,
    choices: Vec<String>,
    has_dialog: bool,
) -> Result<String> {
    // The dashboard shows a question under its program.
    call.program.iter().for_each(|program| program.note(|_| ()));
    let (store, program_id) = (call.host.store().await?, call.program.as_ref().map(|program| program.id.clone()));
    let (asker, question) = (key.map_or_else(new_id, String::from), redact(question).into_owned());
    let open = Open::new(&call.host, &serde_json::to_string(&(asker, &question, &choices))?, has_dialog);
    let mut changes = store.watch_questions().await?;
    let (id, root_id) = (open.id.clone(), call.caller.root_id.clone());
    store.ask(&Question { id, question, choices, root_id, program_id, asked_at: now() }).await?;
    loop {
        if let Some(answer) = store.take_answer(&open.id).await? {
            return Ok(answer);
        }
        changes.changed().await;
    }
}

impl Perform for Ask {
    async fn perform(self, call: &Call) -> Result<String> {
        let choices = self.choices.unwrap_or_default();
        if choices.iter().chain([&self.question]).any(|text| text.trim().is_empty()) {
            bail!(Invalid, "workflow.ask: neither `question` nor any of `choices` may be empty");
        }
        call.check_size("question", &(&self.question, &choices))?;
        call.program()?;
        let limit = self.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        let key = call.slot.as_ref().map(|slot| slot.id.as_str());
        let answer = tokio::time::timeout(limit, ask(call, key, &self.question, choices)).await;
        answer.map_err(|_| error!(Timeout, "nobody answered the question within {} ms", limit.as_millis()))?
    }
}

impl Host {
    /// The project's open questions, oldest first.
    pub async fn questions(&self) -> Result<Vec<Question>> {
        self.store().await?.questions().await
    }

    /// Answers the open question whose id starts with `id`, and gives the answer as the program gets it.
    pub async fn answer(&self, id: &str, text: &str) -> Result<String> {
        let closed = || error!(NotFound, "no one open question has the id `{id}`; `fabric answer` lists the open ones");
        let open = self.questions().await?;
        let matching: Vec<&Question> = open.iter().filter(|question| question.id.starts_with(id)).collect();
        let [Question { id, choices, .. }] = matching[..] else { return Err(closed()) };
        let loosely = || choices.iter().find(|choice| choice.to_lowercase() == text.trim().to_lowercase());
        let answer = match choices.iter().find(|choice| *choice == text).or_else(loosely) {
            Some(choice) => choice,
            None if choices.is_empty() => text,
            None => bail!(Invalid, "{text:?} is not one of the choices; answer with one of {choices:?}"),
        };
        self.store().await?.close_question(id, Some(answer)).await?.then(|| answer.into()).ok_or_else(closed)
    }
}

/// Puts the questions of a root's whole lineage to its person, for as long as each stays open.
pub(crate) async fn present(host: Arc<Host>) -> Result<()> {
    let mut changes = host.store().await?.watch_questions().await?;
    let mut dialogs = HashMap::new();
    loop {
        let mut open = persist(|| host.questions()).await;
        let has_dialog = |id: &str| host.asked.0.lock().get(id) == Some(&true);
        open.retain(|question| question.root_id == host.caller().root_id && !has_dialog(&question.id));
        dialogs.retain(|id, _| open.iter().any(|question| question.id == *id));
        for question in open {
            let (id, dialog) = (question.id.clone(), put_to_person(host.clone(), question));
            dialogs.entry(id).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(dialog)));
        }
        changes.changed().await;
    }
}

async fn put_to_person(host: Arc<Host>, Question { id, question, choices, .. }: Question) {
    let question = printable(&question);
    match host.front.choose(&question, &choices).await {
        // An error means that another answer came first.
        Some(answer) => _ = host.answer(&id, &answer).await,
        None => {
            let form = if choices.is_empty() { "TEXT".into() } else { choices.join("|") };
            host.front
                .warn(&format!("a program waits for an answer: {question}\nGive it with: fabric answer {id} {form}"));
        }
    }
}
