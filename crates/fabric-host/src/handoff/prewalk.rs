//! Whether prewalk is armed, what triggers it, and `/fabric prewalk`.

use fabric_api::settings::{PrewalkMode, Settings};
use fabric_api::text::{suggest, word};
use fabric_api::{Result, Runner, bail, error};
use serde::Serialize;
use serde_with::skip_serializing_none;
use tokio::sync::MutexGuard;

use super::Marks;
use super::drift::Watch;
use super::in_place::Continuation;
use crate::dispatch::Call;
use crate::{Host, ToPi, runs};

/// The most files that a report names.
const MAX_FILES: usize = 100;

#[derive(Default)]
pub struct Prewalk {
    arm: Arm,
    /// The executor that the person picked, for want of `prewalk.model`.
    picked: Option<String>,
    pub continuation: Option<Continuation>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Arm {
    /// As `prewalk.alwaysRearm` says.
    #[default]
    Unset,
    Armed,
    /// Used up, until Main has ended the task.
    Spent,
    Off,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trigger {
    #[serde(skip)]
    pub executor: String,
    #[serde(rename = "ref")]
    reference: &'static str,
    files: Option<Vec<String>>,
    /// How many more there were.
    more_files: Option<usize>,
}

impl Prewalk {
    pub fn arm(&mut self) {
        self.arm = Arm::Armed;
    }
}

impl Host {
    /// The executor, while prewalk is armed.
    fn armed_executor(&self, settings: &Settings) -> Option<String> {
        let prewalk = self.handoffs.prewalk.lock();
        let by_setting = || settings.prewalk.always_rearm && self.caller().is_root();
        let is_armed = prewalk.arm == Arm::Armed || prewalk.arm == Arm::Unset && by_setting();
        if !is_armed || !settings.full_code_mode || prewalk.continuation.is_some() {
            return None;
        }
        settings.prewalk.model.clone().or_else(|| prewalk.picked.clone())
    }

    pub(super) fn spend_arm(&self, settings: &Settings) -> Option<String> {
        let executor = self.armed_executor(settings)?;
        self.handoffs.prewalk.lock().arm = Arm::Spent;
        self.attend_settle();
        Some(executor)
    }

    fn watches_shell(&self, settings: &Settings) -> bool {
        settings.prewalk.detect_shell_writes && self.armed_executor(settings).is_some()
    }

    async fn surveyed_watch(&self) -> MutexGuard<'_, Watch> {
        let mut watch = self.handoffs.shell_watch.lock().await;
        if let Err(fault) = watch.survey(self.config.project()).await {
            self.front.warn(&format!("prewalk will not notice what shell commands write: {fault}"));
        }
        watch
    }

    /// Main begins a task. The baseline is taken while its model thinks, so that no command waits for it.
    pub fn begin_prewalk_task(&self) {
        if self.settings().is_ok_and(|settings| self.watches_shell(&settings)) {
            let host = self.arc();
            self.spawn(async move {
                drop(host.surveyed_watch().await);
                Ok(())
            });
        }
    }

    /// Main has settled: what a shell does from now on belongs to the next task.
    pub(super) async fn end_prewalk_task(&self) {
        let mut watch = self.handoffs.shell_watch.lock().await;
        let arm = &mut self.handoffs.prewalk.lock().arm;
        match *arm {
            Arm::Spent => (*arm, *watch) = (Arm::Unset, Watch::default()),
            _ => watch.pause(),
        }
    }

    /// `/fabric prewalk [TASK | --status | --off]`. Gives the text to show.
    pub async fn prewalk_command(&self, argument: &str) -> Result<String> {
        match argument {
            "--status" => Ok(self.prewalk_status(&*self.settings()?)),
            "--off" => {
                self.handoffs.prewalk.lock().arm = Arm::Off;
                *self.handoffs.shell_watch.lock().await = Watch::default();
                Ok("Prewalk is off.".into())
            }
            flag if flag.starts_with("--") => {
                bail!(Invalid, "/fabric prewalk has no {flag}; {}", suggest(flag, ["--status", "--off"]))
            }
            task => {
                self.config.settle_trust().await?;
                let call = self.call_by(self.caller())?;
                call.arm_prewalk().await.map_err(|fault| fault.context("prewalk is not armed"))?;
                if !task.is_empty() {
                    self.pi_session()?.tell(ToPi::SendUserMessage { text: task.into() });
                }
                Ok(self.prewalk_status(&call.settings))
            }
        }
    }

    fn prewalk_status(&self, settings: &Settings) -> String {
        if let Some(executor) = self.armed_executor(settings) {
            let mode = word(&settings.prewalk.mode);
            return format!("Prewalk is armed ({mode}): after Main's first change, {executor} goes on.");
        }
        let prewalk = self.handoffs.prewalk.lock();
        match prewalk.arm {
            _ if prewalk.continuation.is_some() => "Prewalk has fired: its executor works until the session settles.",
            Arm::Spent => "Prewalk has fired in this task.",
            Arm::Unset if settings.prewalk.always_rearm => {
                "Prewalk is off: prewalk.alwaysRearm needs prewalk.model and fullCodeMode in fabric.json."
            }
            _ => "Prewalk is off.",
        }
        .into()
    }
}

impl Call {
    async fn arm_prewalk(&self) -> Result<()> {
        let (settings, prewalk) = (&self.settings, &self.host.handoffs.prewalk);
        if !settings.full_code_mode {
            bail!(Refused, "it sees only the changes that programs make; set fullCodeMode to true in fabric.json");
        }
        if settings.prewalk.mode == PrewalkMode::Trajectory {
            runs::check_caller(self)?;
        }
        if let Some(model) = &settings.prewalk.model {
            self.place_model(Runner::Pi, Some(model), false).await.map_err(|fault| fault.context("prewalk.model"))?;
        } else {
            let keys: Vec<String> = self.models(Runner::Pi).await?.into_iter().map(|model| model.key).collect();
            let picked = self.host.front.choose("Which model goes on after Main's first change?", &keys).await;
            let none = || error!(Refused, "no executor was picked; pick one, or set prewalk.model in fabric.json");
            prewalk.lock().picked = Some(picked.filter(|key| keys.contains(key)).ok_or_else(none)?);
        }
        prewalk.lock().arm();
        Ok(())
    }

    fn mark(&self, change: impl FnOnce(&mut Marks)) {
        if let Some(program) = &self.program {
            change(self.host.handoffs.marks.lock().entry(program.id.clone()).or_default());
        }
    }

    /// Runs one of the session's tools that change a file.
    pub(crate) async fn watch_edit<T>(&self, name: &'static str, edit: impl Future<Output = Result<T>>) -> Result<T> {
        let done = edit.await?;
        if self.host.armed_executor(&self.settings).is_some() {
            self.mark(|marks| _ = marks.edit.get_or_insert(name));
        }
        Ok(done)
    }

    /// Runs a command in the session's shell.
    pub(crate) async fn watch_shell<T>(&self, command: impl Future<Output = Result<T>>) -> Result<T> {
        let host = &self.host;
        if !host.watches_shell(&self.settings) {
            return command.await;
        }
        Box::pin(host.surveyed_watch()).await.begin();
        host.attend_settle();
        let done = command.await?;
        self.mark(|marks| marks.ran_shell = true);
        Ok(done)
    }

    /// Spends the arm, if the program that has just ended changed anything.
    pub(super) async fn take_trigger(&self, edit: Option<&'static str>, ran_shell: bool) -> Option<Trigger> {
        let (reference, mut files) = match edit {
            Some(reference) => (reference, None),
            None if ran_shell => ("fs.drift", Some(self.drifted().await?)),
            None => return None,
        };
        let more_files = files.as_ref().map(|files| files.len().saturating_sub(MAX_FILES)).filter(|more| *more > 0);
        files.iter_mut().for_each(|files| files.truncate(MAX_FILES));
        Some(Trigger { executor: self.host.spend_arm(&self.settings)?, reference, files, more_files })
    }

    async fn drifted(&self) -> Option<Vec<String>> {
        let changed = self.host.handoffs.shell_watch.lock().await.changes().await;
        let warn = |fault| self.host.front.warn(&format!("prewalk could not check for shell writes: {fault}"));
        changed.map_err(warn).ok().filter(|files| !files.is_empty())
    }
}
