//! Who makes a call, and what they were granted.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use fabric_api::settings::Policy;
use fabric_api::{Identity, IdentityKind, Result, Risk, catalog, error};
use fabric_tools::mcp::property_name;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::budgets::Limit;
use crate::config::Sources;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Caller {
    pub identity: Identity,
    pub root_id: String,
    /// Main's is 0.
    pub depth: u64,
    pub cwd: PathBuf,
    /// The tools that it may use and hand to children. `None` is no limit.
    pub tools: Option<Vec<String>>,
    /// The model that a child caller runs on, which is its own children's default.
    pub model: Option<String>,
    /// The limits of the programs above it.
    pub(crate) limits: Vec<Limit>,
    /// Risks that need no asking. A policy of `deny` still holds.
    pub granted: Vec<Risk>,
    /// Set where the session's own sandbox and permission rules cannot reach us, so more defaults to `ask`.
    pub strict: bool,
    /// Set for a child that a program started.
    pub(crate) nested: Option<crate::journal::Nested>,
    /// The only actions that it may call, besides its tools and those without a risk. `None` is no limit.
    pub(crate) surface: Option<Vec<String>>,
    /// Policies that hold for it even where the settings are laxer.
    pub(crate) least_policies: Vec<(Risk, Policy)>,
    /// Each caller has places of its own, so a parent that waits holds none that its children need.
    #[serde(skip)]
    pub(crate) places: Arc<OnceLock<Arc<Semaphore>>>,
}

impl Caller {
    pub(crate) fn root(identity: Identity, cwd: PathBuf, strict: bool) -> Self {
        Self {
            root_id: identity.id.clone(),
            identity,
            depth: 0,
            cwd,
            tools: None,
            model: None,
            limits: Vec::new(),
            granted: Vec::new(),
            strict,
            nested: None,
            surface: None,
            least_policies: Vec::new(),
            places: Arc::default(),
        }
    }

    /// The same caller for what a person has just typed or clicked, which needs no approval from them.
    pub fn in_person(&self) -> Self {
        Self { granted: vec![Risk::Read, Risk::Write, Risk::Execute, Risk::Network, Risk::Agent], ..self.clone() }
    }

    pub fn is_root(&self) -> bool {
        self.identity.id == self.root_id
    }

    /// The agent or actor that is held up while this caller waits.
    pub(crate) fn waiter(&self) -> Option<&Identity> {
        Some(&self.identity).filter(|own| own.kind != IdentityKind::Main)
    }

    pub(crate) fn may_use(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|allowed| allowed == tool))
    }

    /// Whether the action is within an actor's closed surface, if the caller has one.
    pub(crate) fn may_call(&self, reference: &str) -> bool {
        let spelling = |reference: &str| reference.splitn(3, '.').map(property_name).collect::<Vec<_>>();
        self.surface.as_ref().is_none_or(|surface| {
            let is_exempt = catalog::find(reference).is_some_and(|spec| spec.risk.is_none() || spec.provider() == "pi");
            is_exempt || surface.iter().any(|required| spelling(required) == spelling(reference))
        })
    }

    /// A server can do whatever a command can, so a caller needs `bash` for Fabric's own, or an actor's `requires`.
    pub(crate) fn require_servers(&self) -> Result<()> {
        if self.surface.is_some() {
            return Ok(());
        }
        self.require_tool("bash").map_err(|fault| fault.context("calling an MCP server needs `bash`"))
    }

    pub(crate) fn require_tool(&self, tool: &str) -> Result<()> {
        let allowed = || self.tools.as_deref().unwrap_or_default().join(", ");
        self.may_use(tool).ok_or_else(|| {
            error!(Denied, "the tool `{tool}` is not among those that {} may use: [{}]", self.identity.name, allowed())
        })
    }
}

/// What a host in another process needs in order to act for a caller of this one.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Inheritance {
    pub caller: Caller,
    pub sources: Sources,
}

impl Inheritance {
    /// What the parent host left for this process, if it is a recursive child.
    pub fn from_environment() -> Option<Self> {
        serde_json::from_str(&std::env::var(fabric_runners::CHILD_VARIABLE).ok()?).ok()
    }
}
