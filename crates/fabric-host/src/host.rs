//! One host serves one root, or one recursive child. Nothing in it starts until something needs it.

use std::future::Future;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use fabric_api::settings::Settings;
use fabric_api::{Capability, Identity, IdentityKind, Participant, Result, Runner, new_id, now};
use fabric_guest::Sandbox;
use fabric_runners::Supervisor;
use fabric_store::Store;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;

use crate::actors::{self, Actors};
use crate::approvals::Approvals;
use crate::caller::{Caller, Inheritance};
use crate::config::{Config, Sources};
use crate::front::FrontEnd;
use crate::handoff::Handoffs;
use crate::participants::{Control, Notices, Wanted};
use crate::programs::Programs;
use crate::questions::{self, Asked};
use crate::recorder::Recorder;
use crate::resident::Residency;
use crate::runs::{Backends, Runs};
use crate::session_events::Listeners;
use crate::tools::Tools;
use crate::{budgets, participants, upkeep, workers};

pub struct HostOptions {
    pub role: Role,
    pub front: Arc<dyn FrontEnd>,
    /// The `fabric` executable, which is also the guest, the reaper and the panes' viewer.
    pub executable: PathBuf,
    /// Gives the path of the Pi extension, which recursive Pi children load.
    pub extension: fn(agent_dir: &std::path::Path) -> Result<PathBuf>,
}

pub enum Role {
    Root(Root),
    /// It acts for a participant that another host owns.
    Delegate(Inheritance),
    /// It keeps the durable work of the host that started it.
    Resident(Inheritance),
}

pub struct Root {
    pub sources: Sources,
    pub cwd: PathBuf,
    /// The program whose session this is: `pi`, `claude`, `codex` or `shell`.
    pub program: String,
    /// A resumed session is the same root again.
    pub session_id: Option<String>,
    /// Whether others see it in the directory. A command that only looks or steers is not listed.
    pub listed: bool,
    /// See [`Caller::strict`].
    pub strict: bool,
}

pub struct Host {
    pub(crate) id: String,
    this: Weak<Self>,
    pub(crate) front: Arc<dyn FrontEnd>,
    pub(crate) executable: PathBuf,
    pub(crate) extension: fn(&std::path::Path) -> Result<PathBuf>,
    pub config: Config,
    caller: Mutex<Arc<Caller>>,
    /// This host's entry in the directory, if it is a listed root.
    pub(crate) root: Mutex<Option<Participant>>,
    /// The runner of the program around this host.
    pub(crate) own_runner: Option<Runner>,
    store: OnceCell<Store>,
    pub(crate) sandbox: Sandbox,
    pub(crate) supervisor: Supervisor,
    pub(crate) backends: Backends,
    pub(crate) tools: Tools,
    pub(crate) approvals: Approvals,
    pub(crate) programs: Programs,
    pub(crate) runs: Runs,
    pub(crate) actors: Actors,
    pub(crate) handoffs: Handoffs,
    pub(crate) recorder: Recorder,
    pub(crate) control: Control,
    pub(crate) notices: Notices,
    pub(crate) listeners: Listeners,
    pub(crate) wanted: Wanted,
    pub(crate) asked: Asked,
    pub(crate) residency: Residency,
    pub(crate) remote: workers::Remote,
    is_resident: bool,
    changes: watch::Sender<()>,
    closing: AtomicBool,
    closed: CancellationToken,
}

impl Host {
    pub fn new(options: HostOptions) -> Arc<Self> {
        let HostOptions { role, front, executable, extension } = options;
        let id = new_id();
        let sandbox = Sandbox::new(executable.clone());
        let is_resident = matches!(role, Role::Resident(_));
        let (caller, sources, root, own_runner) = match role {
            Role::Root(root) => {
                let caller = Caller::root(root.identity(), root.cwd.clone(), root.strict);
                let entry = root.listed.then(|| root.participant(&caller.identity, &id));
                let own_runner = serde_json::from_value(root.program.into()).ok();
                (caller, root.sources, entry, own_runner)
            }
            Role::Delegate(Inheritance { caller, sources }) | Role::Resident(Inheritance { caller, sources }) => {
                (caller, sources, None, front.session().map(|_| Runner::Pi))
            }
        };
        let supervisor = Supervisor::new(executable.clone(), &id);
        let (changes, changed) = watch::channel(());
        tokio::spawn(crate::allocator::release_when_idle(changed));
        Arc::new_cyclic(|this| Self {
            id,
            this: this.clone(),
            config: Config::load(sources, front.clone()),
            front,
            executable,
            extension,
            caller: Mutex::new(Arc::new(caller)),
            root: Mutex::new(root),
            own_runner,
            store: OnceCell::new(),
            sandbox,
            supervisor,
            backends: Backends::default(),
            tools: Tools::default(),
            approvals: Approvals::default(),
            programs: Programs::default(),
            runs: Runs::default(),
            actors: Actors::default(),
            handoffs: Handoffs::default(),
            recorder: Recorder::default(),
            control: Control::default(),
            notices: Notices::default(),
            listeners: Listeners::default(),
            wanted: Wanted::default(),
            asked: Asked::default(),
            residency: Residency::default(),
            remote: workers::Remote::default(),
            is_resident,
            changes,
            closing: AtomicBool::new(false),
            closed: CancellationToken::new(),
        })
    }

    pub(crate) fn arc(&self) -> Arc<Self> {
        self.this.upgrade().expect("a host is only reached through its Arc")
    }

    /// The participant that this host serves.
    pub fn caller(&self) -> Arc<Caller> {
        self.caller.lock().clone()
    }

    pub fn settings(&self) -> Result<Arc<Settings>> {
        self.config.settings()
    }

    /// Starts a guest, so that the next program need not wait for one.
    pub fn warm(&self) {
        self.sandbox.warm();
    }

    /// Applies the session's own limit on tools to its programs and children. A child keeps what its parent gave it.
    pub(crate) fn limit_tools(&self, tools: Option<Vec<String>>) {
        let mut caller = self.caller.lock();
        if caller.is_root() {
            Arc::make_mut(&mut caller).tools = tools;
        }
    }

    /// Records Main's status, model and the like, for others to see.
    pub fn update_main(&self, change: impl FnOnce(&mut Participant)) {
        if let Some(root) = &mut *self.root.lock() {
            change(root);
            root.updated_at = now();
            self.recorder.participant(root.clone());
        }
        self.changed();
    }

    /// Reads the settings and trust again, and drops what was started under the old ones.
    pub async fn reload(&self) -> Result<()> {
        self.config.reload();
        Arc::make_mut(&mut self.caller.lock()).places = Arc::default();
        self.residency.forget().await;
        self.tools.close().await;
        self.backends.close().await;
        self.actors.retry();
        self.settings().map(drop)
    }

    /// Opens the store on first use, and from then on takes part in the project.
    pub(crate) async fn store(&self) -> Result<&Store> {
        match self.store.get() {
            Some(store) => Ok(store),
            None => self.store.get_or_try_init(|| self.open_store()).await,
        }
    }

    pub(crate) fn store_if_open(&self) -> Option<&Store> {
        self.store.get()
    }

    fn open_store(&self) -> BoxFuture<'_, Result<Store>> {
        Box::pin(async move {
            let store = Store::open(self.config.store_location()?, &self.id).await?;
            let root = self.root.lock().clone();
            participants::serve_commands(self, &store).await?;
            if let Some(root) = root {
                store.enlist(&root).await?;
                self.spawn(participants::deliver_notices(self.arc()));
                self.spawn(budgets::keep_reporting(self.arc()));
                self.spawn(questions::present(self.arc()));
                let host = self.arc();
                self.spawn(async move { actors::restore(&host).await });
                self.spawn(upkeep::tidy(self.arc()));
            }
            let host = self.arc();
            self.spawn(async move {
                upkeep::persist(|| participants::follow_subscriptions(&host)).await;
                Ok(())
            });
            self.spawn(crate::recorder::keep_saving(self.arc()));
            if store.is_shared() {
                self.spawn(workers::stop_when_fenced(self.arc()));
            }
            Ok(store)
        })
    }

    /// Enters the project's directory now, rather than at the first call that needs the store.
    pub async fn join(&self) -> Result<()> {
        participants::follow_subscriptions(self).await?;
        actors::restore(&self.arc()).await
    }

    /// Runs a task until the host closes. The person is told if it fails.
    pub(crate) fn spawn(&self, task: impl Future<Output = Result<()>> + Send + 'static) {
        let (closed, front) = (self.closed.clone(), self.front.clone());
        tokio::spawn(async move {
            if let Some(Err(error)) = closed.run_until_cancelled(task).await {
                front.warn(&error.message);
            }
        });
    }

    /// Changes whenever a program or participant of this host does.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(crate) fn changed(&self) {
        self.changes.send_replace(());
    }

    pub(crate) fn is_resident(&self) -> bool {
        self.is_resident
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Ordering::Relaxed)
    }

    /// The first step of closing: aborts every program, and waits until every agent has stopped.
    pub async fn stop_agents(&self, reason: &str) {
        self.closing.store(true, Ordering::Relaxed);
        self.programs.abort_all();
        tokio::join!(self.runs.stop_where(reason, |_| true), self.suspend_actors());
    }

    /// Stops this host's programs and agents, leaves the directory, and ends every process that it started.
    pub async fn shut_down(&self) {
        self.stop_agents("its session ended").await;
        // Even the shortest command is a next host for detached programs.
        if self.store.initialized()
            && !self.is_resident
            && let Err(fault) = crate::resident::revive_orphans(self).await
        {
            self.front.warn(&fault.message);
        }
        self.closed.cancel();
        // A session may be resumed, so it stays in the directory for a while, as stale.
        self.update_main(|root| root.finished_at = root.session_id.is_none().then(now));
        if let Some(store) = self.store.get() {
            if let Err(error) = self.recorder.save(store).await {
                self.front.warn(&error.message);
            }
            store.close().await;
        }
        tokio::join!(self.tools.close(), self.backends.close());
        self.supervisor.shut_down().await;
    }
}

impl Root {
    fn identity(&self) -> Identity {
        let id = match &self.session_id {
            Some(session) => format!("session:{session}"),
            None => format!("{}:{}", self.program, new_id()),
        };
        Identity { id, name: "Main".into(), kind: IdentityKind::Main, session_id: self.session_id.clone() }
    }

    fn participant(&self, identity: &Identity, host_id: &str) -> Participant {
        Participant {
            id: identity.id.clone(),
            name: identity.name.clone(),
            status: "idle".into(),
            root_id: identity.id.clone(),
            owner_host_id: host_id.into(),
            owner_identity_id: identity.id.clone(),
            runner: self.program.clone(),
            transport: "host".into(),
            capabilities: vec![Capability::Steer, Capability::FollowUp, Capability::Fabric],
            cwd: Some(self.cwd.display().to_string()),
            session_id: self.session_id.clone(),
            started_at: now(),
            updated_at: now(),
            ..Participant::default()
        }
    }
}
