//! Moving Main's work to another model, and shortening Main's own history.

use super::prelude::*;
use crate::{Millis, Result, bail};

specs![Handoff, RequestCompaction, CompactionStatus, CancelCompaction];

const MAX_INSTRUCTION_CHARS: usize = 8192;
const MAX_FACTS: usize = 16;
const MAX_FACT_CHARS: usize = 2048;

/// Once this `fabric_exec` call has ended, has a Pi child go on from a fork of the conversation, while Main waits.
/// The child's report then takes the place of the call's result. Under Pi only.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Handoff {
    /// The executor: a key from `tools.models`, or a name from `models.aliases`.
    pub model: String,
    /// What it is told besides the conversation.
    pub task: Option<String>,
    /// Sees the calls that have succeeded so far. Unless it is true, the handoff is refused.
    #[schemars(extend("x-typescript" = "(facts: { calls: readonly { ref: string }[]; count(refs?: string | readonly string[]): number }) => boolean"))]
    pub when: Option<Value>,
    pub name: Option<String>,
    pub transport: Option<Transport>,
    pub thinking: Option<Thinking>,
    /// The tools that it may use; `agents.defaultTools` by default.
    pub tools: Option<Vec<String>>,
    /// Only raises the `agents.timeoutMs` setting.
    pub timeout_ms: Option<u64>,
    /// `false` starts it without the user's extensions or customizations.
    pub extensions: Option<bool>,
    /// Gives it `fabric_exec`, so that it can start agents of its own.
    pub recursive: Option<bool>,
    /// A JSON Schema for the answer, which then arrives as the report's `implementation`.
    pub schema: Option<Map<String, Value>>,
    /// Gives it a summary and the newest messages in place of the whole conversation.
    pub compact: Option<CompactFork>,
}
action!(Handoff, "agents.handoff", Some(Risk::Agent), Deferred, {
    const EFFECT: Effect = Effect::Repeat;
});

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(untagged, expecting = "true, or { instructions?: string, preserve?: string[] }")]
pub enum CompactFork {
    Plain(bool),
    Keeping(Keep),
}

impl CompactFork {
    /// `None` if there is to be no compaction.
    pub fn keep(self) -> Option<Keep> {
        match self {
            Self::Plain(wanted) => wanted.then(Keep::default),
            Self::Keeping(keep) => Some(keep),
        }
    }
}

/// What a summary carries word for word.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Keep {
    /// For whoever goes on from the summary; at most 8192 characters.
    pub instructions: Option<String>,
    /// At most 16 facts, of at most 2048 characters each.
    pub preserve: Option<Vec<String>>,
}

impl Keep {
    pub fn check(&self) -> Result<()> {
        let facts = self.preserve.as_deref().unwrap_or_default();
        let exceeds = |text: &String, max| text.chars().nth(max).is_some();
        if self.instructions.iter().any(|text| exceeds(text, MAX_INSTRUCTION_CHARS)) {
            bail!(Invalid, "`instructions` has more than {MAX_INSTRUCTION_CHARS} characters; shorten it");
        }
        if facts.len() > MAX_FACTS {
            bail!(Invalid, "`preserve` has {} facts, and takes at most {MAX_FACTS}; join or drop some", facts.len());
        }
        match facts.iter().position(|fact| exceeds(fact, MAX_FACT_CHARS)) {
            Some(at) => bail!(Invalid, "`preserve[{at}]` has more than {MAX_FACT_CHARS} characters; shorten it"),
            None => Ok(()),
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.instructions.iter().chain(self.preserve.iter().flatten()).map(String::as_str)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Deferred {
    pub scheduled: bool,
    /// Always `deferred`.
    pub status: String,
    /// Always `fabric_exec_end`.
    pub boundary: String,
}

/// Has Main's history compacted when it next settles, in place of any request that is waiting. Under Pi only.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "CompactionRequest")]
pub struct RequestCompaction {
    /// For `compact.status` to show.
    pub reason: Option<String>,
    /// For whoever writes or reads the summary; at most 8192 characters.
    pub instructions: Option<String>,
    /// At most 16 facts for the summary to carry, of at most 2048 characters each.
    pub preserve: Option<Vec<String>>,
}
action!(RequestCompaction, "compact.request", Some(Risk::Write), CompactionRequested, {
    const EFFECT: Effect = Effect::Repeat;
});

impl RequestCompaction {
    pub fn keep(&self) -> Keep {
        Keep { instructions: self.instructions.clone(), preserve: self.preserve.clone() }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct CompactionRequested {
    pub requested: bool,
}

/// Gives the request that is waiting, and what came of the last compaction that Fabric started.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct CompactionStatus {}
action!(CompactionStatus, "compact.status", Some(Risk::Read), Compactions, {
    const EFFECT: Effect = Effect::Repeat;
});

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Compactions {
    pub pending: Option<RequestCompaction>,
    pub last: Option<LastCompaction>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LastCompaction {
    pub at: Millis,
    pub status: CompactionEnd,
    pub engine: crate::settings::CompactionEngine,
    pub reason: Option<String>,
    /// Why it was skipped or failed.
    pub error: Option<String>,
    pub tokens_before: Option<u64>,
    /// An estimate.
    pub tokens_after: Option<u64>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CompactionEnd {
    Completed,
    Skipped,
    Failed,
}

/// Withdraws the request that is waiting, if there is one.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct CancelCompaction {}
action!(CancelCompaction, "compact.cancel", Some(Risk::Write), CompactionCancelled, {
    const EFFECT: Effect = Effect::Repeat;
});

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct CompactionCancelled {
    pub cancelled: bool,
}
