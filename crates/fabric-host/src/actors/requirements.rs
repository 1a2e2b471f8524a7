//! `requires`: the actions that an actor needs, which are then the only ones that it has.

use fabric_api::actions::tools::Describe;
use fabric_api::{ActorDefinition, Result};
use sha2::{Digest, Sha256};

use crate::dispatch::{Call, Perform};
use crate::{Host, Program};

#[derive(Default)]
pub(super) struct View {
    /// The refs that the actor's programs may call. `None` is all.
    pub surface: Option<Vec<String>>,
    pub missing: Vec<String>,
    pub digest: Option<String>,
}

/// Looks the required actions up among those of the host that runs the actor.
pub(super) async fn resolve(host: &Host, definition: &ActorDefinition) -> Result<View> {
    let mut requirements = definition.requirements();
    if requirements.is_empty() {
        return Ok(View::default());
    }
    requirements.sort_by(|a, b| a.reference.cmp(&b.reference));
    // A session shows its extensions' tools to programs only.
    let program = Program::new(host.arc(), host.caller(), Default::default(), Default::default());
    let call = Call { program: Some(program), ..host.call_by(host.caller())? };
    let (mut surface, mut missing, mut digest) = (Vec::new(), Vec::new(), Sha256::new());
    for requirement in requirements {
        match Box::pin(Describe { reference: requirement.reference.clone() }.perform(&call)).await {
            Ok(action) => {
                digest.update(serde_json::to_vec(&action)?);
                surface.push(action.reference);
            }
            Err(_) if requirement.optional == Some(true) => {}
            Err(_) => missing.push(requirement.reference),
        }
    }
    let digest = missing.is_empty().then(|| hex::encode(digest.finalize()));
    Ok(View { surface: Some(surface), missing, digest })
}
