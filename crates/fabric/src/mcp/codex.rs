//! Wakes an idle Codex.
//!
//! `codex queue` speaks as the user, and during a turn its text waits for the turn's end. So it only says that there is
//! mail. The mail itself comes with the next tool result, which may be sooner.

use std::process::Stdio;
use std::time::Duration;

use fabric_api::text::tail;
use fabric_api::{Result, bail, error};
use fabric_host::FrontEnd;
use rmcp::model::RequestMetaObject;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::timeout;

use super::mail::wakes;
use super::server::Session;

pub const INBOX_TOOL: &str = "fabric_inbox";
const WAKE_UP: &str = "[Fabric] A message is waiting for you. Call fabric_inbox to read it.";
/// How long mail waits for a call that would take it along anyway.
const QUIET: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(30);

/// Codex asks for no approval for a tool that only reads, so a woken session can call this with nobody there.
pub fn inbox_tool() -> Value {
    json!({
        "name": INBOX_TOOL,
        "description": "Gives the messages that agents, actors and other sessions have sent you. \
            They also come with every result of fabric_exec.",
        "inputSchema": { "type": "object", "properties": {} },
        "annotations": { "readOnlyHint": true },
    })
}

/// `codex exec` does not.
pub fn outlives_its_turn(meta: &RequestMetaObject) -> bool {
    meta.get("x-codex-turn-metadata").is_none_or(|turn| turn["turn_trigger"] != "exec")
}

pub async fn wake_for_mail(session: &Session) {
    let Some(thread) = session.host.caller().identity.session_id.clone() else { return };
    let (mut mail, mut calls) = (session.client.mailbox.watch(), session.calls.subscribe());
    loop {
        drop(mail.wait_for(|waiting| waiting.iter().any(wakes)).await);
        drop(calls.wait_for(|calls| *calls == 0).await);
        if timeout(QUIET, calls.changed()).await.is_ok() {
            continue;
        }
        _ = session.client.mailbox.prune(&session.host).await;
        let Some(oldest) = mail.borrow().iter().find(|notice| wakes(notice)).map(|notice| notice.id.clone()) else {
            continue;
        };
        if let Err(fault) = queue(&thread).await {
            session.client.warn(&format!("Codex was not woken, so a message waits for its next call: {fault}"));
        }
        drop(mail.wait_for(|waiting| waiting.iter().all(|notice| notice.id != oldest)).await);
    }
}

async fn queue(thread: &str) -> Result<()> {
    let mut command = Command::new("codex");
    command.args(["queue", &format!("--thread={thread}"), "--message", WAKE_UP]);
    let output = timeout(PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let output = output.map_err(|_| error!(Timeout, "`codex queue` did not end"))??;
    if !output.status.success() {
        bail!(Failed, "`codex queue` failed: {}", tail(String::from_utf8_lossy(&output.stderr).trim(), 300));
    }
    Ok(())
}
