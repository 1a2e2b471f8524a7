//! `fabric_exec` as every front end declares it. The texts are fixed, so that a provider's prompt cache holds.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use fabric_api::generate::inline_schema;
use fabric_api::{ExecRequest, Result, bail};
use fabric_runners::{Content, HostTool};
use serde_json::Value;

use super::{Program, ProgramOptions};
use crate::{Caller, Host};

pub const NAME: &str = "fabric_exec";
pub const DESCRIPTION: &str = include_str!("exec_tool.md");
pub static PARAMETERS: LazyLock<Value> = LazyLock::new(inline_schema::<ExecRequest>);

/// Reads a model's arguments, in which a null counts as absent.
pub fn parse_request(mut arguments: Value) -> Result<ExecRequest> {
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(crate::config::as_integer);
    }
    fabric_api::parse(NAME, &arguments)
}

/// The tool of a recursive child that runs inside this host.
pub(crate) struct InProcess {
    pub host: Arc<Host>,
    pub caller: Arc<Caller>,
}

#[async_trait]
impl HostTool for InProcess {
    fn name(&self) -> &str {
        NAME
    }

    fn description(&self) -> &str {
        DESCRIPTION
    }

    fn parameters(&self) -> &Value {
        &PARAMETERS
    }

    async fn call(&self, arguments: Value) -> Result<Content> {
        let (request, options) = (parse_request(arguments)?, ProgramOptions::default());
        let outcome = Program::new(self.host.clone(), self.caller.clone(), request, options).run().await;
        let failed = outcome.report.error.is_some();
        let content = outcome.for_model(&self.host);
        if failed {
            bail!(Failed, "{}", content.text);
        }
        Ok(content)
    }
}
