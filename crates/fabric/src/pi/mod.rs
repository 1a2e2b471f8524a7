//! The host of a Pi session, which the extension in `pi/` starts and talks to.

mod actor_commands;
mod commands;
mod completions;
mod exec;
mod front;
mod link;
mod mailroom;
mod screen;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::pi_wire::{FromPi, MainState, Start};
use fabric_api::{Result, bail, error};
use fabric_host::config::{Project, Sources};
use fabric_host::{EARLY_EVENTS, FrontEnd, Host, Inheritance, Role, Root, SessionEvent};
use futures::FutureExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::front::Pi;
use self::link::{Incoming, Link};
use self::screen::Screen;
use crate::{embedded, shell};

/// How long a closing host waits to pass on the session's last events.
const LAST_EVENTS: Duration = Duration::from_secs(2);

struct Bridge {
    host: Arc<Host>,
    pi: Arc<Pi>,
    screen: Screen,
    limits_tools: bool,
    events: mpsc::UnboundedSender<Option<SessionEvent>>,
    /// Cancels each request of Pi's that is being served.
    serving: Mutex<HashMap<u64, CancellationToken>>,
}

/// Serves one session, until Pi closes standard input or dies.
pub async fn serve(protocol: &str) -> Result<()> {
    if protocol != embedded::protocol() {
        bail!(Refused, "this binary ({}) and the Pi extension come from different versions", env!("CARGO_PKG_VERSION"));
    }
    let (link, mut input) = Link::open()?;
    let Some(Incoming::Request(id, Ok(FromPi::Start(start)))) = link.receive(&mut input).await else {
        bail!(Invalid, "only Fabric's Pi extension can use this command");
    };
    let ((mail, batches), (events, observed)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let pi = Arc::new(Pi::new(link, start.has_ui, mail));
    let host = shell::new_host(role(&start)?, pi.clone())?;
    host.warm();
    pi.link.answer(id, Ok(()));

    let bridge = Arc::new(Bridge {
        host,
        pi,
        screen: Screen::new(start.has_screen),
        limits_tools: start.limits_tools,
        events,
        serving: Mutex::default(),
    });
    start.reason.inspect(|reason| bridge.session_started(reason));
    tokio::spawn(mailroom::run(bridge.clone(), batches));
    let taking_part = tokio::spawn(bridge.clone().take_part(observed));
    if start.has_screen {
        tokio::spawn(bridge.clone().keep_widget());
    }
    let mut interrupted = pin!(shell::interruption()?);
    loop {
        let incoming = tokio::select! {
            incoming = bridge.pi.link.receive(&mut input) => incoming,
            () = &mut interrupted => None,
        };
        match incoming {
            Some(Incoming::Request(id, Ok(request))) => bridge.on_request(id, request),
            Some(Incoming::Request(id, Err(fault))) => bridge.pi.link.answer(id, Err::<(), _>(fault)),
            Some(Incoming::Cancel(id)) => _ = bridge.serving.lock().get(&id).inspect(|serving| serving.cancel()),
            None => break,
        }
    }
    bridge.pi.link.close();
    _ = bridge.events.send(None);
    _ = tokio::time::timeout(LAST_EVENTS, taking_part).await;
    bridge.host.shut_down().await;
    Ok(())
}

fn role(start: &Start) -> Result<Role> {
    if let Some(inheritance) = Inheritance::from_environment() {
        return Ok(Role::Delegate(inheritance));
    }
    let trust = if start.trusted { start.approved.then_some(true) } else { Some(false) };
    Ok(Role::Root(Root {
        sources: Sources { project: Project::locate(start.cwd.as_ref())?, trust, overrides: Vec::new() },
        cwd: start.cwd.clone().into(),
        program: "pi".into(),
        session_id: Some(start.session_id.clone()),
        listed: true,
        strict: false,
    }))
}

impl Bridge {
    /// Joins the project, and only then hands on the session's events, so that what joining restores misses none.
    /// It ends at a `None`, which follows the session's last event.
    async fn take_part(self: Arc<Self>, mut observed: mpsc::UnboundedReceiver<Option<SessionEvent>>) {
        let early = self.host.observe(&EARLY_EVENTS);
        if self.host.caller().is_root()
            && let Err(fault) = self.host.join().await
        {
            self.pi.warn(&fault.message);
        }
        let mut compactions = self.host.observe(&["session_compact"]);
        drop(early);
        loop {
            tokio::select! {
                event = observed.recv() => match event.flatten() {
                    Some(event) => self.host.session_event(event),
                    None => return,
                },
                _ = compactions.next() => drop(self.recall_running().await),
            }
        }
    }

    fn session_started(&self, reason: &str) {
        let payload = json!({ "type": "session_start", "reason": reason });
        _ = self.events.send(Some(SessionEvent { name: "session_start".into(), payload, position: None, idle: true }));
    }

    fn on_request(self: &Arc<Self>, id: u64, request: FromPi) {
        let (this, Self { host, pi, .. }) = (self.clone(), &**self);
        match request {
            FromPi::Start(_) => pi.link.answer(id, Err::<(), _>(error!(Invalid, "the host has already started"))),
            FromPi::Reloaded => {
                host.announce_listeners();
                self.screen.forget_widget();
                self.session_started("reload");
                self.spawn(id, |_| async move { this.host.reload().await });
            }
            FromPi::State(state) => self.on_state(state),
            FromPi::Tools(list) => {
                host.adopt_tool_limit(&list.tools, self.limits_tools);
                *pi.tools.lock() = Arc::new(list);
            }
            FromPi::Event(event) => _ = self.events.send(Some(event)),
            FromPi::Hook { name, payload, aborted } => self.spawn(id, |cancelled| async move {
                if aborted {
                    cancelled.cancel();
                }
                Ok(this.host.session_hook(&name, payload, cancelled).await)
            }),
            FromPi::Prepare => {
                let (list, model) = (pi.tools.lock().clone(), pi.state.borrow().model.clone());
                let preparation = host.preparation(&list, model.as_deref());
                host.begin_prewalk_task();
                self.spawn(id, |_| async move {
                    this.host.post_to_actors().await;
                    Ok(preparation)
                });
            }
            FromPi::Exec { call_id, arguments } => {
                self.spawn(id, |cancelled| async move { this.exec(call_id, arguments, cancelled).await });
            }
            FromPi::Command { line } => self.spawn(id, |_| async move { commands::run(&this, &line).await }),
            FromPi::Screen { input } => self.screen.input(input),
            FromPi::Complete { line } => {
                self.spawn(id, |_| async move { completions::complete(&this.host, &line).await })
            }
        }
    }

    fn on_state(&self, state: MainState) {
        self.host.update_main(|main| {
            main.status = if state.idle { "idle" } else { "running" }.into();
            (main.model, main.thinking) = (state.model.clone(), state.thinking);
            main.pending_messages = Some(state.pending_messages);
        });
        if state.interrupted && !self.pi.state.borrow().interrupted {
            self.host.halt_actors();
        }
        self.pi.state.send_replace(state);
    }

    /// Serves a request beside the others. Pi gets an answer whatever happens.
    fn spawn<T: Serialize, F>(self: &Arc<Self>, id: u64, work: impl FnOnce(CancellationToken) -> F)
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (this, cancelled) = (self.clone(), CancellationToken::new());
        self.serving.lock().insert(id, cancelled.clone());
        let work = AssertUnwindSafe(work(cancelled)).catch_unwind();
        tokio::spawn(async move {
            let result = work.await.unwrap_or_else(|_| Err(error!(Failed, "this call met a bug in Fabric's host")));
            this.serving.lock().remove(&id);
            this.pi.link.answer(id, result);
        });
    }
}
