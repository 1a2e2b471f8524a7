//! The Veda runner: one headless `veda --json` call, which takes one task and prints one envelope.

use std::collections::VecDeque;

use async_trait::async_trait;
use fabric_api::text::word;
use fabric_api::{Model, Result, Thinking, Usage, bail, settings};
use serde_json::Value;

use crate::process::{Process, Program};
use crate::{Backend, Content, Conversation, Failure, FailureKind, Launch, RunEvent, Supervisor, allowlist, lines};

const VEDA: Program = Program {
    name: "Veda",
    remedy: "install it from https://github.com/kennyfrc/veda, or set agents.veda.binary",
    ignored: &[],
};

/// Veda's names for [`allowlist::CORE_TOOLS`].
const TOOLS: allowlist::Names = ["read", "grep", "glob", "glob", "bash", "edit", "write"];

/// Veda needs a prompt among its arguments, and appends its input to it.
const LEAD_IN: &str = "Your task follows.";

pub struct Veda {
    supervisor: Supervisor,
    settings: settings::Veda,
}

impl Veda {
    pub fn new(supervisor: Supervisor, settings: &settings::Veda) -> Self {
        Self { supervisor, settings: settings.clone() }
    }

    fn arguments(&self, launch: &Launch) -> Result<Vec<String>> {
        let settings::Veda { backend, persona, model, .. } = &self.settings;
        let tools = allowlist::translate("veda", launch, TOOLS)?;
        if launch.session.is_some() {
            bail!(Invalid, "Veda keeps no conversation, so it cannot back an actor; use another runner");
        }
        let has = |tool: &str| tools.split(',').any(|given| given == tool);
        let is_widened = match backend.as_str() {
            "claude-code" => !tools.is_empty() && !TOOLS.into_iter().all(has),
            "droid" => !TOOLS.into_iter().all(has),
            // A read-only persona drops `edit` and `write`, and gives `read` if that leaves nothing.
            "pi" => !tools.is_empty() && tools.split(',').all(|tool| ["edit", "write"].contains(&tool)),
            _ => false,
        };
        if is_widened {
            bail!(
                Refused,
                "Veda's {backend} backend would give more than the tools [{}]; allow every core tool, or use another \
                 backend or runner",
                launch.tools.join(", ")
            );
        }

        let (session, effort) = (format!("fabric-{}", launch.id), word(&launch.thinking.max(Thinking::Minimal)));
        let persona = launch.persona.as_ref().unwrap_or(persona);
        let mut arguments = vec!["-b", backend, "-p", persona, "-r", &effort, "-S", &session];
        if let Some(model) = launch.model.as_ref().or(model.as_ref()) {
            arguments.extend(["-m", model]);
        }
        if let Some([_, value]) = arguments.as_chunks().0.iter().find(|[_, value]| value.starts_with('-')) {
            bail!(Invalid, "Veda would take `{value}` for a flag; check the backend, `persona` and `model`");
        }
        match tools.as_str() {
            "" => arguments.push("--no-tools"),
            tools => arguments.extend(["--tools", tools]),
        }
        // Codex has no list of tools, so only its sandbox can keep it from writing.
        if backend == "codex" && !["bash", "edit", "write"].into_iter().any(has) {
            arguments.extend(["--sandbox", "read-only"]);
        }
        arguments.extend(["--json", "--no-sel", "--no-notify", LEAD_IN]);
        Ok(arguments.into_iter().map(str::to_owned).collect())
    }
}

#[async_trait]
impl Backend for Veda {
    fn admit(&self, launch: &Launch) -> Result<()> {
        self.arguments(launch).map(drop)
    }

    async fn open(&self, launch: Launch) -> Result<Box<dyn Conversation>> {
        let mut command = VEDA.command(self.settings.binary.as_ref(), &launch.cwd)?;
        command.args(self.arguments(&launch)?);
        // Naming Veda's usual home makes it keep sessions there, and not in an untracked `.veda/` in the repository.
        if let (None, Some(home)) = (std::env::var_os("VEDA_HOME"), std::env::home_dir()) {
            command.env("VEDA_HOME", home.join(".config/veda"));
        }
        let process = Process::start(&self.supervisor, &VEDA, command)?;
        let backend = self.settings.backend.clone();
        Ok(Box::new(Call { process, backend, role: launch.role, is_prompted: false, events: VecDeque::new() }))
    }

    async fn models(&self) -> Result<Vec<Model>> {
        Ok(Vec::new())
    }
}

struct Call {
    process: Process,
    backend: String,
    role: Option<String>,
    is_prompted: bool,
    events: VecDeque<RunEvent>,
}

impl Call {
    /// Cancel-safe, since the output stays in the process.
    async fn outcome(&mut self) -> Result<VecDeque<RunEvent>, Failure> {
        if self.process.read_to_end().await?.trim_ascii().is_empty() {
            return Err(self.process.exit_failure().await);
        }
        let has_failed = self.process.exit_status().await.is_some_and(|status| !status.success());
        let envelope: Value = lines::parse(self.process.read_to_end().await?).map_err(|f| self.process.failure(&f))?;
        let unexplained = if has_failed { Some(self.process.exit_failure().await) } else { None };
        Ok(decode(&envelope, &self.backend, unexplained))
    }
}

#[async_trait]
impl Conversation for Call {
    async fn prompt(&mut self, content: Content) -> Result<()> {
        if self.is_prompted {
            bail!(Refused, "a Veda agent takes one task and no further message; start another agent");
        }
        if !content.images.is_empty() {
            bail!(Refused, "Veda takes no images; use another runner");
        }
        self.is_prompted = true;
        let task = self.role.take().map(|role| role + "\n\n").unwrap_or_default() + &content.text;
        self.process.write(task.into_bytes());
        self.process.close_input();
        Ok(())
    }

    async fn steer(&mut self, _: String) -> Result<()> {
        bail!(Refused, "a Veda agent cannot be steered; stop it and start another")
    }

    async fn retune(&mut self, _: Option<&str>, _: Thinking) -> Result<()> {
        bail!(Refused, "a Veda agent cannot change its model; start another agent")
    }

    async fn next_event(&mut self) -> RunEvent {
        loop {
            if let Some(event) = self.events.pop_front() {
                return event;
            }
            self.events = self.outcome().await.unwrap_or_else(|failure| [RunEvent::Settled(Err(failure))].into());
        }
    }

    async fn close(self: Box<Self>) {
        self.process.end().await;
    }
}

/// The events of a whole run. `unexplained` is its failure if the envelope names none.
fn decode(envelope: &Value, backend: &str, unexplained: Option<Failure>) -> VecDeque<RunEvent> {
    let tokens = |name: &str| envelope["usage"][name].as_u64().unwrap_or_default();
    let usage = Usage {
        input: tokens("inputTokens"),
        output: tokens("outputTokens"),
        cache_read: tokens("cachedTokens"),
        cache_write: 0,
        cost: envelope["usage"]["costUsd"].as_f64().unwrap_or_default().max(0.0),
    };
    let broken = |message: String| Some(Failure { message, kind: FailureKind::Request });
    let failure = match (envelope["error"].as_str(), &envelope["design"], &envelope["worker"]) {
        (Some(error), ..) => Some(Failure::of_request(format!("Veda's backend failed: {error}"))),
        (_, design, _) if design["ok"] == false => broken(format!("Veda found no valid design: {}", design["errors"])),
        (.., worker) if worker["ok"] == false => broken(format!("Veda found no worker report: {}", worker["reason"])),
        _ if !envelope["text"].is_string() => broken("Veda's answer has no `text`".into()),
        // Veda looks at neither its backend's exit status nor Pi's errors.
        _ if unexplained.is_none() && envelope["text"] == "" && usage.output == 0 => {
            broken(format!("Veda's {backend} backend gave no answer; run it by itself to see why"))
        }
        _ => unexplained,
    };
    let text = envelope["text"].as_str().unwrap_or_default().into();
    VecDeque::from([
        RunEvent::Identified { session_id: envelope["sessionId"].as_str().map(str::to_owned), model: None },
        RunEvent::Reply { text, thinking: None, usage, calls_tools: false },
        RunEvent::Settled(failure.map_or(Ok(None), Err)),
    ])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::supervisor::tests::supervisor;

    fn arguments(backend: &str, tools: &[&str]) -> Result<String> {
        let veda = Veda::new(supervisor(), &settings::Veda { backend: backend.into(), ..settings::Veda::default() });
        let launch = Launch { tools: tools.iter().map(|tool| tool.to_string()).collect(), ..Launch::default() };
        veda.arguments(&launch).map(|arguments| arguments.join(" "))
    }

    #[test]
    fn an_allowlist_is_never_widened_in_silence() {
        for (backend, tools) in [("claude-code", &["read"][..]), ("droid", &[]), ("pi", &["edit"])] {
            assert!(arguments(backend, tools).unwrap_err().message.contains(backend));
            assert!(arguments(backend, &allowlist::CORE_TOOLS).is_ok());
        }
        assert!(arguments("claude-code", &[]).unwrap().contains("--no-tools"));
        assert!(arguments("codex", &["find", "ls"]).unwrap().contains("--tools glob --sandbox read-only"));
    }

    #[test]
    fn damaged_envelopes_give_sound_costs() {
        let sample = r#"{"text":"a","sessionId":"s","usage":{"inputTokens":5,"outputTokens":1,"costUsd":0.5},"design":{"ok":true}}"#;
        crate::fuzz::streams(&[sample], |envelopes| {
            envelopes.iter().flat_map(|each| decode(each, "codex", None)).collect()
        });
    }

    #[test]
    fn a_backend_that_never_answered_fails_the_run() {
        let end = |output: u64| decode(&json!({"text": "", "usage": {"outputTokens": output}}), "pi", None).pop_back();
        std::assert_matches!(end(0), Some(RunEvent::Settled(Err(failure))) if failure.message.contains("gave no answer"));
        assert_eq!(end(9), Some(RunEvent::Settled(Ok(None))));
    }

    #[test]
    fn a_failed_run_keeps_its_text_and_cost() {
        let envelope = json!({"text": "half", "usage": {"inputTokens": 5, "costUsd": 0.5}, "error": "429 slow down"});
        let events = decode(&envelope, "codex", None);
        let usage = Usage { input: 5, cost: 0.5, ..Usage::default() };
        assert_eq!(events[1], RunEvent::Reply { text: "half".into(), thinking: None, usage, calls_tools: false });
        std::assert_matches!(events[2], RunEvent::Settled(Err(Failure { kind: FailureKind::RateLimited(None), .. })));
    }
}
