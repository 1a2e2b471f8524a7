//! What the Pi extension must know before it has a host.

use fabric_api::generate::{NOTICE, typescript_of};
use fabric_api::pi_wire::{
    Completion, ExecResult, FrameKind, FromPi, ModelFamily, Position, Preparation, Recorded, ToPi, ToolOutcome,
};
use fabric_host::{EARLY_EVENTS, exec_tool};
use serde_json::json;
use sha2::{Digest, Sha256};

pub fn wire_types() -> String {
    let types = typescript_of::<(
        FrameKind,
        FromPi,
        ToPi,
        Completion,
        ExecResult,
        Preparation,
        Recorded,
        ToolOutcome,
        Position,
        ModelFamily,
    )>();
    format!("// {NOTICE}\n\n{types}")
}

/// The protocol's version is a digest of its types, so nobody has to remember to raise it.
pub fn tool() -> String {
    let protocol = hex::encode(&Sha256::digest(wire_types())[..6]);
    let (name, description, parameters) = (exec_tool::NAME, exec_tool::DESCRIPTION, &*exec_tool::PARAMETERS);
    format!(
        "{:#}\n",
        json!({ "protocol": protocol, "earlyEvents": EARLY_EVENTS, "name": name, "description": description, "parameters": parameters })
    )
}
