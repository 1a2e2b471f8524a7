//! Every declared action.

use std::sync::LazyLock;

use crate::Spec;
use crate::actions::{actors, agents, handoff, lifecycle, mcp, memory, mesh, participants, pi, tools, workflow};

/// The namespaces that a program sees, each with what it is for.
pub const PROVIDERS: &[(&str, &str)] = &[
    ("pi", "Read, search and change files, and run commands"),
    ("agents", "Start, watch and steer agents and actors"),
    ("mesh", "Durable topics and versioned keys, shared by the project's sessions"),
    ("workflow", "Fan out agents and show progress"),
    ("council", "Put one task to several roles"),
    ("rlm", "Start an agent that can start agents"),
    ("memory", "Search past conversations"),
    ("compact", "Have Main's history shortened"),
    ("tools", "Discover actions and call them by ref"),
    ("mcp", "The tools of MCP servers"),
    ("extensions", "The tools of other Pi extensions"),
];

static ACTIONS: LazyLock<Vec<Spec>> = LazyLock::new(|| {
    let mut actions = Vec::new();
    actions.extend(pi::specs());
    actions.extend(agents::specs());
    actions.extend(actors::specs());
    actions.extend(handoff::specs());
    actions.extend(participants::specs());
    actions.extend(lifecycle::specs());
    actions.extend(mesh::specs());
    actions.extend(workflow::specs());
    actions.extend(tools::specs());
    actions.extend(mcp::specs());
    actions.extend(memory::specs());
    actions
});

pub fn all() -> &'static [Spec] {
    &ACTIONS
}

pub fn find(name: &str) -> Option<&'static Spec> {
    all().iter().find(|spec| spec.name == name)
}

pub fn of_provider(provider: &str) -> impl Iterator<Item = &'static Spec> {
    all().iter().filter(move |spec| spec.provider() == provider)
}
