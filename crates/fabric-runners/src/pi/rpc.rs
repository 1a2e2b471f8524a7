//! One `pi --mode rpc` process, and the commands that need no model.

use std::collections::VecDeque;
use std::ffi::OsStr;

use fabric_api::text::{suggest, word};
use fabric_api::{Model, Result, Thinking, bail, error};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::time::{Instant, timeout_at};

use super::setup::Setup;
use super::wire::{self, EXTENSION, Record};
use crate::conversation::default_needs_restart;
use crate::process::{ANSWER_TIME, Process, Program};
use crate::{Failure, Supervisor};

const PI: Program = Program {
    name: "Pi",
    remedy: "install it with `npm install -g @earendil-works/pi-coding-agent`, or choose another runner",
    ignored: wire::IGNORED,
};

/// Pi grows with each use, so a process retires after this many new sessions, or rewinds.
const MAX_SESSIONS: u32 = 20;
const MAX_REWINDS: u32 = 100;

pub struct Rpc {
    pub process: Process,
    /// The key of the model that Pi chooses by itself, if that is known.
    pub default_model: Option<String>,
    /// The id of the session that it started with.
    pub session_id: Option<String>,
    /// Records that came while a command was waiting for its response.
    backlog: VecDeque<Record>,
    commands: u64,
    resets: u32,
    _extension: NamedTempFile,
}

impl Rpc {
    pub async fn start(supervisor: &Supervisor, binary: &OsStr, setup: &Setup) -> Result<Self> {
        let extension = tempfile::Builder::new().prefix("fabric-child-").suffix(".mjs").tempfile()?;
        std::fs::write(&extension, include_str!("child.mjs"))?;
        let mut command = PI.command(binary, &setup.cwd)?;
        command.args(["--mode", "rpc", "--extension"]).arg(extension.path()).args(&setup.args).envs(setup.env.clone());
        let mut rpc = Self {
            process: Process::start(supervisor, &PI, command)?,
            default_model: None,
            session_id: None,
            backlog: VecDeque::new(),
            commands: 0,
            resets: 0,
            _extension: extension,
        };
        let state = rpc.call(json!({"type": "get_state"})).await?;
        rpc.default_model = Some(model(&state["model"]).key);
        rpc.session_id = state["sessionId"].as_str().map(str::to_owned);
        Ok(rpc)
    }

    /// Cancel-safe.
    pub async fn next_record(&mut self) -> Result<Record, Failure> {
        match self.backlog.pop_front() {
            Some(record) => Ok(record),
            None => self.read().await,
        }
    }

    /// Cancels the dialogs of other extensions on the way, since nobody is there to answer them.
    async fn read(&mut self) -> Result<Record, Failure> {
        loop {
            match self.process.next_record().await? {
                Record::ExtensionUiRequest { id, method, title } if title != EXTENSION => {
                    if ["select", "confirm", "input", "editor"].contains(&method.as_str()) {
                        self.process.send(&json!({"type": "extension_ui_response", "id": id, "cancelled": true}));
                    }
                }
                Record::Other => {}
                record => return Ok(record),
            }
        }
    }

    /// Pi's answer to a command, or its refusal.
    async fn ask(&mut self, mut command: Value) -> Result<Result<Value, String>, Failure> {
        self.commands += 1;
        let sent = self.commands.to_string();
        command["id"] = sent.as_str().into();
        self.process.send(&command);
        let (deadline, mut thrown) = (Instant::now() + ANSWER_TIME, None);
        loop {
            match timeout_at(deadline, self.read()).await.map_err(|_| self.process.silence())?? {
                Record::Response { id: Some(id), data, error } if id == sent => {
                    return Ok(error.or(thrown).map_or(Ok(data), Err));
                }
                // Pi reports success for a slash command that throws.
                Record::ExtensionError { extension_path, error, .. } if extension_path.contains(EXTENSION) => {
                    thrown = Some(error)
                }
                record => self.backlog.push_back(record),
            }
        }
    }

    async fn call(&mut self, command: Value) -> Result<Value> {
        self.ask(command).await?.map_err(|refusal| error!(Failed, "Pi refused a command: {refusal}"))
    }

    /// Tells our extension about the run that comes next.
    pub async fn begin(&mut self, role: Option<&str>, metered: bool) -> Result<()> {
        self.call(order(json!({"begin": {"role": role, "metered": metered}}))).await.map(drop)
    }

    /// Sets the model and effort, and gives the model's key. Unlike `--model`, this takes no near match.
    pub async fn tune(&mut self, key: Option<&str>, thinking: Thinking) -> Result<String> {
        let key = key.or(self.default_model.as_deref()).ok_or_else(default_needs_restart)?.to_owned();
        let (provider, id) = key.split_once('/').unwrap_or(("", &key));
        if let Err(refusal) = self.ask(json!({"type": "set_model", "provider": provider, "modelId": id})).await? {
            let models = self.models().await?;
            if models.is_empty() {
                bail!(NotFound, "Pi has no model that it can use; run `pi` and log in with /login, or set an API key");
            } else if models.iter().any(|model| model.key == key) {
                bail!(Refused, "Pi cannot use the model `{key}`: {refusal}");
            }
            bail!(NotFound, "Pi has no model `{key}`; {}", suggest(&key, models.iter().map(|model| &*model.key)));
        }
        self.call(json!({"type": "set_thinking_level", "level": word(&thinking)})).await?;
        Ok(key)
    }

    pub async fn models(&mut self) -> Result<Vec<Model>> {
        let available = self.call(json!({"type": "get_available_models"})).await?;
        Ok(available["models"].as_array().into_iter().flatten().map(model).collect())
    }

    /// Makes Pi forget the last run, and says whether it can serve another.
    ///
    /// Add-ons forget only in a new session. Without any, going back to this session's start is several times faster.
    pub async fn reset(&mut self, has_add_ons: bool) -> bool {
        let (command, limit) = match has_add_ons {
            true => (json!({"type": "new_session"}), MAX_SESSIONS),
            false => (order(json!({"rewind": true})), MAX_REWINDS),
        };
        self.resets += 1;
        self.backlog.clear();
        self.resets < limit && self.call(command).await.is_ok_and(|answer| answer["cancelled"] != true)
    }
}

/// The command that gives our extension an order.
pub fn order(order: Value) -> Value {
    json!({"type": "prompt", "message": format!("/{EXTENSION} {order}")})
}

fn model(model: &Value) -> Model {
    let text = |name: &str| model[name].as_str().unwrap_or_default().to_owned();
    let has_price = |name: &str| model["cost"][name].as_f64().is_some_and(|price| price > 0.0);
    Model {
        key: format!("{}/{}", text("provider"), text("id")),
        provider: text("provider"),
        id: text("id"),
        name: text("name"),
        // Pi shows a price that it does not know as zero.
        priced: Some(has_price("input") || has_price("output")),
        ..Model::default()
    }
}
