//! `fabric mcp`: the host of a Claude Code, Codex or other MCP client's session.

mod claude;
mod codex;
mod exec;
mod front;
mod hook;
mod mail;
mod server;
mod transcript;
mod wire;

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::Result;
use rmcp::ServiceExt;

pub use self::hook::{HOOK_SUBCOMMAND, hook};
use self::server::Server;
use self::wire::Wire;
use crate::shell::{self, SettingFlags};

/// How long calls that are under way may go on once the client has closed its end.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// Serves one session, until the client goes away.
pub async fn serve(flags: SettingFlags) -> Result<()> {
    let (root, interrupted) = (flags.root("mcp")?, shell::interruption()?);
    if !std::io::stdin().is_terminal() {
        // Ctrl-Z in the client must not suspend the host inside a write to the store.
        _ = rustix::process::setpgid(None, None);
    }
    let wire = Wire::open();
    let (server, ended) = (Arc::new(Server::new(root, wire.enclosures())), wire.ended());
    let serving = async {
        if let Ok(service) = server.clone().serve(wire).await {
            _ = service.waiting().await;
        }
    };
    tokio::select! {
        () = serving => {}
        () = interrupted => {}
        () = async { ended.cancelled().await; tokio::time::sleep(LAST_ANSWERS).await } => {}
    }
    server.close().await;
    Ok(())
}
