//! Herdr's socket API: one JSON line each way for each connection.

use std::env;

use fabric_api::{Result, bail, error};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::PATIENCE;
use super::session::Launch;

/// What Herdr tells the programs in its panes.
struct Workspace {
    socket: String,
    id: String,
}

impl Workspace {
    fn around_us() -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        match (variable("HERDR_ENV").as_deref(), variable("HERDR_SOCKET_PATH"), variable("HERDR_WORKSPACE_ID")) {
            (Some("1"), Some(socket), Some(id)) => Ok(Self { socket, id }),
            _ => bail!(Refused, "this is not a Herdr pane; start Fabric in one, or use transport \"auto\""),
        }
    }

    async fn connect(&self) -> Result<UnixStream> {
        let stream = UnixStream::connect(&self.socket).await;
        stream.map_err(|cause| error!(Refused, "Herdr does not answer at {} ({cause}); restart it", self.socket))
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value> {
        let mut stream = BufReader::new(self.connect().await?);
        let request = json!({ "id": "fabric", "method": method, "params": params });
        stream.write_all(format!("{request}\n").as_bytes()).await?;
        let mut line = String::new();
        let read = timeout(PATIENCE, stream.read_line(&mut line)).await;
        read.map_err(|_| error!(Timeout, "Herdr did not answer {method} within {PATIENCE:?}"))??;
        let mut reply: Value = serde_json::from_str(&line).unwrap_or_default();
        if let Some(refusal) = reply.get("error") {
            bail!(Failed, "Herdr refused {method}: {} ({})", refusal["message"], refusal["code"]);
        }
        reply.get_mut("result").map(Value::take).ok_or_else(|| error!(Failed, "Herdr gave no result for {method}"))
    }
}

pub async fn check() -> Result<()> {
    Workspace::around_us()?.connect().await.map(drop)
}

/// Opens a background tab, and gives the ids of its pane and its terminal.
pub async fn open_tab(launch: &Launch<'_>) -> Result<(String, String)> {
    let workspace = Workspace::around_us()?;
    let root = json!({ "type": "pane", "cwd": launch.cwd, "command": launch.viewer });
    let tab = json!({ "workspace_id": workspace.id, "tab_label": launch.title, "focus": false, "root": root });
    let pane = id_at(&workspace.call("layout.apply", tab).await?, "/layout/root/pane_id")?;
    let terminal = id_at(&workspace.call("pane.get", json!({ "pane_id": pane })).await?, "/pane/terminal_id")?;
    Ok((pane, terminal))
}

pub async fn close_pane(pane: &str) -> Result<()> {
    Workspace::around_us()?.call("pane.close", json!({ "pane_id": pane })).await.map(drop)
}

fn id_at(result: &Value, pointer: &str) -> Result<String> {
    let id = result.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    id.ok_or_else(|| error!(Failed, "Herdr's answer lacks {pointer}; Fabric follows the API of Herdr 0.8"))
}
