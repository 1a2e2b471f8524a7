//! `pi.*`: through the session's own tools under Pi, so that other extensions' gates apply, and ours elsewhere.

use std::path::{Component, Path};

use async_trait::async_trait;
use fabric_api::actions::pi::{Bash, Edit, Envelope, Find, Grep, Ls, Read, Write};
use fabric_api::{Action, Result, Risk, bail, catalog};
use fabric_runners::ToolGate;
use fabric_tools::{FileContent, Toolbox};
use serde_json::Value;

use super::session::SessionTools;
use crate::approvals::{self, Request};
use crate::dispatch::{Call, Perform};

pub(crate) fn tool_risk(name: &str) -> Option<Risk> {
    catalog::of_provider("pi").find(|spec| spec.member() == name)?.risk
}

enum Route<'a> {
    Session(SessionTools<'a>),
    Own(Toolbox),
}

impl Call {
    pub(crate) fn toolbox(&self) -> Toolbox {
        let max_chars = self.settings.executor.max_nested_result_chars;
        Toolbox { cwd: self.caller.cwd.clone(), env: Vec::new(), max_chars }
    }

    fn route<A: Action>(&self) -> Result<Route<'_>> {
        self.caller.require_tool(A::NAME.trim_start_matches("pi."))?;
        match self.session_tools() {
            Some(_) if !self.settings.full_code_mode => {
                bail!(Refused, "{} is not available, since fullCodeMode is off; call the tool directly", A::NAME)
            }
            Some(session) => Ok(Route::Session(session)),
            None => Ok(Route::Own(self.toolbox())),
        }
    }

    /// Whether `path` leads outside the checkout and the caller's own directory, symbolic links included.
    fn is_outside(&self, path: Option<&str>) -> bool {
        let path = self.toolbox().resolve(path.unwrap_or("."));
        let inside = |real: &Path| real.starts_with(&self.host.config.project().checkout);
        let in_own_worktree = |real: &Path| real.starts_with(self.host.config.project().worktrees_dir());
        // Only an output's own session is told its name. The directory has every session's.
        let own_output = |real: &Path| real.parent() == Some(&*self.host.config.project().outputs_dir());
        match path.canonicalize() {
            Ok(real) => !(inside(&real) || in_own_worktree(&real) || own_output(&real)),
            Err(_) => !inside(&path) || path.components().any(|part| part == Component::ParentDir),
        }
    }
}

impl Perform for Read {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_outside(Some(&self.path))
    }

    async fn perform(self, call: &Call) -> Result<String> {
        let content = match call.route::<Self>()? {
            Route::Session(session) => session.read(self).await?,
            Route::Own(toolbox) => toolbox.read(self).await?,
        };
        match content {
            FileContent::Text(text) => Ok(text),
            FileContent::Image(image) => call.program()?.keep_image(image),
        }
    }
}

/// The tools that search a directory and give text.
macro_rules! search_tool {
    ($action:ty, $name:ident) => {
        impl Perform for $action {
            async fn reaches_out(&self, call: &Call) -> bool {
                call.is_outside(self.path.as_deref())
            }

            async fn perform(self, call: &Call) -> Result<String> {
                match call.route::<Self>()? {
                    Route::Session(session) => Ok(session.succeed(stringify!($name), self).await?.text()),
                    Route::Own(toolbox) => toolbox.$name(self).await,
                }
            }
        }
    };
}
search_tool!(Grep, grep);
search_tool!(Find, find);
search_tool!(Ls, ls);

impl Perform for Bash {
    async fn perform(self, call: &Call) -> Result<Envelope> {
        match call.route::<Self>()? {
            Route::Session(session) => call.watch_shell(session.bash(self)).await,
            Route::Own(toolbox) => Toolbox { env: call.host.command_env(&call.caller)?, ..toolbox }.bash(self).await,
        }
    }
}

impl Perform for Write {
    async fn perform(self, call: &Call) -> Result<Envelope> {
        match call.route::<Self>()? {
            Route::Session(session) => {
                call.toolbox().check_write(&self)?;
                Ok(call.watch_edit(Self::NAME, session.succeed("write", self)).await?.envelope())
            }
            Route::Own(toolbox) => toolbox.write(self).await,
        }
    }
}

impl Perform for Edit {
    async fn perform(self, call: &Call) -> Result<Envelope> {
        match call.route::<Self>()? {
            Route::Session(session) => call.watch_edit(Self::NAME, session.edit(self)).await,
            Route::Own(toolbox) => toolbox.edit(self).await,
        }
    }
}

/// Has a strict caller's in-process child ask before it reads outside the project.
pub(crate) struct ReadGate(pub Call);

#[async_trait]
impl ToolGate for ReadGate {
    async fn permit(&self, tool: &str, arguments: &Value) -> Result<()> {
        if tool_risk(tool) != Some(Risk::Read) || !self.0.is_outside(arguments["path"].as_str()) {
            return Ok(());
        }
        approvals::authorize(
            &self.0,
            Request { reference: tool, arguments, risk: Risk::Read, reaches_out: true, key: None },
        )
        .await
    }
}
