//! The members of each namespace, which the prelude builds and the check expects.

use fabric_api::{Spec, catalog};

/// Members of `workflow` that are not actions, as they take functions or are not functions.
const WORKFLOW_EXTRAS: [&str; 4] = ["parallel", "pipeline", "log", "budget"];

pub fn namespaces() -> impl Iterator<Item = &'static str> {
    catalog::PROVIDERS.iter().map(|(name, _)| *name)
}

pub fn members(namespace: &str) -> Vec<&'static str> {
    let extras = WORKFLOW_EXTRAS.into_iter().filter(|_| namespace == "workflow");
    catalog::of_provider(namespace).map(Spec::member).chain(extras).collect()
}

/// The action behind a global function.
pub fn shorthand(name: &str) -> Option<&'static Spec> {
    catalog::of_provider("workflow").find(|spec| matches!(name, "agent" | "phase") && spec.member() == name)
}
