//! What Claude Code's hooks report, and the mail that they carry back.
//!
//! - Mail counts as delivered once the hook has printed it. A wake-up, which Claude Code may hold back, counts once
//!   a turn has begun.
//! - One hook at a time waits to wake the session: the newest.
//! - Escape fires no hook. The session then still counts as running, so nothing wakes it before the next prompt.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use fabric_api::{DeliverAs, Notice, Result};
use fabric_host::SessionEvent;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, watch};

use super::hook::{Reply, Report, require_private, socket_path};
use super::mail::{Parcel, wakes};
use super::server::Session;
use super::transcript::{Transcript, tool_name};

/// Of a longer `additionalContext`, Claude Code gives its model only a preview.
const MOST_CONTEXT: usize = 10_000;
/// Claude Code cuts the middle out of a wake-up about twice this long.
const MOST_WAKE: usize = 50_000;

/// The socket at which hooks report.
pub struct Door {
    listener: UnixListener,
    path: PathBuf,
}

struct Hooks {
    session: Arc<Session>,
    events: mpsc::UnboundedSender<SessionEvent>,
    idle: watch::Sender<bool>,
    /// Changes when another hook starts to wait.
    waiter: watch::Sender<()>,
    wake_ups: Mutex<Vec<Parcel>>,
}

impl Door {
    /// `None` if the same Claude Code has started another server, which then gets the hooks.
    pub fn open() -> Result<Option<Self>> {
        let path = socket_path(std::os::unix::process::parent_id());
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
        require_private(&path)?;
        if std::os::unix::net::UnixStream::connect(&path).is_ok() {
            return Ok(None);
        }
        _ = std::fs::remove_file(&path);
        Ok(Some(Self { listener: UnixListener::bind(&path)?, path }))
    }

    pub async fn serve(self, session: &Arc<Session>, events: mpsc::UnboundedSender<SessionEvent>) {
        let (idle, waiter) = (watch::Sender::new(true), watch::Sender::new(()));
        let hooks = Arc::new(Hooks { session: session.clone(), events, idle, waiter, wake_ups: Mutex::default() });
        while let Ok((stream, _)) = self.listener.accept().await {
            tokio::spawn(session.closed.clone().run_until_cancelled_owned(hooks.clone().converse(stream)));
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

impl Hooks {
    async fn converse(self: Arc<Self>, stream: UnixStream) -> Result<()> {
        let (mut hook, mut line) = (BufReader::new(stream), String::new());
        hook.read_line(&mut line).await?;
        let report: Report = serde_json::from_str(&line)?;
        let may_wait = report.may_wait;
        let (reply, parcel) = tokio::select! {
            biased;
            answer = self.answer(report) => answer,
            _ = hook.read_u8() => return Ok(()),
        };
        hook.write_all((serde_json::to_string(&reply)? + "\n").as_bytes()).await?;
        hook.read_u8().await?;
        match reply {
            Reply::Wake(_) if may_wait => self.wake_ups.lock().extend(parcel),
            _ => parcel.into_iter().for_each(Parcel::delivered),
        }
        Ok(())
    }

    async fn answer(&self, Report { input, may_wait }: Report) -> (Reply, Option<Parcel>) {
        let nothing = (Reply::Output(json!({})), None);
        // A subagent's turns are not Main's.
        if input.get("agent_id").is_some() {
            return nothing;
        }
        _ = self.session.has_hooks.set(());
        let event = input["hook_event_name"].as_str().unwrap_or_default();
        let wake_ups = std::mem::take(&mut *self.wake_ups.lock());
        // A cleared session forgets what it held back, so that mail waits again.
        let is_forgotten = event == "SessionStart" && input["source"] != "compact";
        wake_ups.into_iter().rev().filter(|_| !is_forgotten).for_each(Parcel::delivered);
        match event {
            "UserPromptSubmit" => {
                self.set_idle(false);
                // Claude Code reports a wake-up as a prompt too.
                let is_typed = input["prompt"].as_str().is_some_and(|text| !text.starts_with("<task-notification>"));
                if is_typed {
                    self.note(|transcript| transcript.prompt(&input["prompt"]));
                    self.emit("input", json!({ "text": input["prompt"], "source": "interactive" }));
                }
                self.context(event, |notice| is_typed || notice.deliver_as != DeliverAs::NextTurn).await
            }
            "PostToolUseFailure" if input["is_interrupt"] != true => {
                self.emit("tool_error", self.note(|transcript| transcript.failure(&input)));
                nothing
            }
            "PostToolBatch" => {
                self.set_idle(false);
                let calls = input["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
                // Work with the session's own tools is what tells a busy session from a wake-up loop.
                calls.iter().for_each(|call| self.emit("tool_execution_start", json!({ "toolName": tool_name(call) })));
                self.emit("turn_end", self.note(|transcript| transcript.batch(calls)));
                self.context(event, |notice| notice.deliver_as != DeliverAs::NextTurn).await
            }
            "Stop" | "StopFailure" => {
                self.emit("turn_end", self.note(|transcript| transcript.reply(&input["last_assistant_message"])));
                if event == "Stop"
                    && let Some(woken) = self.wake().await
                {
                    return woken;
                }
                self.set_idle(true);
                self.emit("agent_settled", json!({ "aborted": false }));
                self.wait(may_wait && event == "Stop").await.unwrap_or(nothing)
            }
            "SessionStart" => {
                if input["source"] != "startup" {
                    self.note(|transcript| transcript.keep_last(0));
                }
                self.wait(may_wait).await.unwrap_or(nothing)
            }
            _ => nothing,
        }
    }

    fn note<T>(&self, change: impl FnOnce(&mut Transcript) -> T) -> T {
        let kept = self.session.host.settings().unwrap_or_default().mesh.actor_context_entries;
        let mut transcript = self.session.client.transcript.lock();
        let result = change(&mut transcript);
        transcript.keep_last(kept);
        result
    }

    fn emit(&self, name: &str, mut payload: Value) {
        payload["type"] = name.into();
        let (position, idle) = (Some(self.session.client.transcript.lock().position()), *self.idle.borrow());
        _ = self.events.send(SessionEvent { name: name.into(), payload, position, idle });
    }

    fn set_idle(&self, idle: bool) {
        if self.idle.send_replace(idle) != idle {
            self.session.set_running(!idle);
        }
    }

    /// Adds mail to what the model reads next, and shows the person any warnings.
    async fn context(&self, event: &str, which: impl Fn(&Notice) -> bool) -> (Reply, Option<Parcel>) {
        let Session { host, client, .. } = &*self.session;
        let (parcel, mut output) = (client.mailbox.take_within(host, MOST_CONTEXT, which).await, json!({}));
        if let Some(parcel) = &parcel {
            output["hookSpecificOutput"] = json!({ "hookEventName": event, "additionalContext": parcel.text() });
        }
        let warnings = std::mem::take(&mut *client.warnings.lock());
        if !warnings.is_empty() {
            output["systemMessage"] = format!("Fabric: {}", warnings.join("\n")).into();
        }
        (Reply::Output(output), parcel)
    }

    /// The mail, if any of it starts a turn.
    async fn wake(&self) -> Option<(Reply, Option<Parcel>)> {
        let Session { host, client, .. } = &*self.session;
        _ = client.mailbox.prune(host).await;
        if !client.mailbox.watch().borrow().iter().any(wakes) {
            return None;
        }
        let parcel =
            client.mailbox.take_within(host, MOST_WAKE, |notice| notice.deliver_as != DeliverAs::NextTurn).await?;
        Some((Reply::Wake(parcel.text()), Some(parcel)))
    }

    async fn wait(&self, may_wait: bool) -> Option<(Reply, Option<Parcel>)> {
        if !may_wait {
            return None;
        }
        self.waiter.send_replace(());
        let (mut replaced, mut idle) = (self.waiter.subscribe(), self.idle.subscribe());
        let mut mail = self.session.client.mailbox.watch();
        loop {
            let is_idle = *idle.borrow_and_update();
            if is_idle && let Some(woken) = self.wake().await {
                return Some(woken);
            }
            tokio::select! {
                biased;
                _ = replaced.changed() => return None,
                _ = idle.changed() => {}
                _ = mail.changed() => {}
            }
        }
    }
}
