//! The compactions of Main that Fabric starts: `compact.*`, and the return from an in-place prewalk.

use fabric_api::actions::handoff::{
    CancelCompaction, CompactionCancelled, CompactionEnd, CompactionRequested, CompactionStatus, Compactions, Keep,
    LastCompaction, RequestCompaction,
};
use fabric_api::actions::participants::{Members, Scope};
use fabric_api::pi_wire::{GivenSummary, Position};
use fabric_api::settings::CompactionEngine;
use fabric_api::text::clip;
use fabric_api::{Action, Participant, ParticipantKind, Result, now};
use serde_json::Value;

use super::branch::Branch;
use super::{blocking, summary};
use crate::dispatch::{Call, Perform};
use crate::{Host, ToPi};

/// Pi's own default for `compaction.keepRecentTokens`.
const TAIL_TOKENS: usize = 20_000;
const REASON_CHARS: usize = 1000;

impl Perform for RequestCompaction {
    async fn perform(self, call: &Call) -> Result<CompactionRequested> {
        call.main_session(Self::NAME)?;
        self.keep().check()?;
        let reason = self.reason.as_deref().map(|reason| clip(reason, REASON_CHARS).into());
        call.host.handoffs.compactions.lock().pending = Some(Self { reason, ..self });
        call.host.attend_settle();
        Ok(CompactionRequested { requested: true })
    }
}

impl Perform for CompactionStatus {
    async fn perform(self, call: &Call) -> Result<Compactions> {
        call.main_session(Self::NAME)?;
        Ok(call.host.handoffs.compactions.lock().clone())
    }
}

impl Perform for CancelCompaction {
    async fn perform(self, call: &Call) -> Result<CompactionCancelled> {
        call.main_session(Self::NAME)?;
        call.host.handoffs.compactions.lock().pending = None;
        Ok(CompactionCancelled { cancelled: true })
    }
}

impl Host {
    /// The live agents and actors that this host's own participant started.
    pub async fn live_children(&self) -> Result<Vec<Participant>> {
        let kinds = Some(vec![ParticipantKind::Agent, ParticipantKind::Actor]);
        let members = Members { scope: Some(Scope::Lineage), kinds, ..Members::default() };
        let call = self.call_by(self.caller())?;
        let mut live = members.perform(&call).await?;
        live.retain(|who| who.parent_id.as_ref().is_none_or(|parent| *parent == call.caller.identity.id));
        Ok(live)
    }

    pub(super) async fn summary_request(&self, keep: Keep, position: &Position) -> Result<summary::Request> {
        let describe = |who: &Participant| format!("{} ({}): {}", who.name, who.id, who.status);
        let running = self.live_children().await?.iter().map(describe).collect();
        Ok(summary::Request { keep, running, tail_tokens: position.keep_recent_tokens.unwrap_or(TAIL_TOKENS) })
    }

    /// Only for a settled session: Pi aborts a run in order to compact.
    pub(super) async fn compact_if_requested(&self) {
        let Some(request) = self.handoffs.compactions.lock().pending.take() else { return };
        let engine = self.settings().unwrap_or_default().compaction.engine;
        let (status, error, done) = match self.compact(request.keep(), engine).await {
            Ok(Some(done)) => (CompactionEnd::Completed, None, done),
            Ok(None) => (CompactionEnd::Skipped, Some(summary::TOO_SHORT.into()), Value::Null),
            Err(fault) => {
                self.front.warn(&format!("Main's history was not compacted: {fault}"));
                (CompactionEnd::Failed, Some(fault.message), Value::Null)
            }
        };
        let (tokens_before, tokens_after) = (done["tokensBefore"].as_u64(), done["estimatedTokensAfter"].as_u64());
        let last =
            LastCompaction { at: now(), status, engine, reason: request.reason, error, tokens_before, tokens_after };
        self.handoffs.compactions.lock().last = Some(last);
    }

    /// Gives Pi's result, or nothing if there is too little to compact, which Pi would show as an error.
    async fn compact(&self, keep: Keep, engine: CompactionEngine) -> Result<Option<Value>> {
        let position: Position = self.ask_pi(ToPi::Position).await?;
        let (branch, request) = (Branch::read(self, &position).await?, self.summary_request(keep, &position).await?);
        let instructions = instructions_for_model(&request.keep);
        let summary = blocking(move || {
            let summary = summary::summarize(&branch, &request);
            let first_kept_entry_id = branch.entries[summary.first_kept].id.clone();
            let is_worthwhile = match engine {
                CompactionEngine::Fabric if instructions_for_model(&request.keep).is_none() => summary.is_gain(),
                _ => summary.tokens_before > request.tail_tokens && summary.first_kept > branch.context().1,
            };
            Ok(is_worthwhile.then_some(GivenSummary { summary: summary.text, first_kept_entry_id }))
        });
        let Some(summary) = summary.await? else { return Ok(None) };
        let given = (engine == CompactionEngine::Fabric).then_some(summary);
        match self.ask_pi(ToPi::Compact { instructions, given }).await {
            // Pi counts tokens in its own way, and may disagree near the limit.
            Err(fault) if ["Nothing to compact", "Already compacted"].iter().any(|m| fault.message.contains(m)) => {
                Ok(None)
            }
            done => done.map(Some),
        }
    }
}

fn instructions_for_model(keep: &Keep) -> Option<String> {
    let facts = keep.preserve.iter().flatten().map(|fact| format!("Keep this word for word: {fact}"));
    keep.instructions.iter().cloned().chain(facts).reduce(|all, next| all + "\n" + &next)
}
