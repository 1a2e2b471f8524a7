//! The two ways to a server: a child's standard streams, and streamable HTTP.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use fabric_api::text::clip;
use fabric_api::{Result, bail, error};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::placeholders::Variables;
use crate::http_client;
use crate::process::Group;

/// How long each step of a shutdown may take.
pub const GRACE: Duration = Duration::from_millis(500);
const STDERR_BYTES: usize = 2000;
/// The transport sets these itself.
const RESERVED_HEADERS: [&str; 2] = ["accept", "content-type"];

pub fn http(
    url: &str,
    headers: &BTreeMap<String, String>,
    variables: Variables,
) -> Result<StreamableHttpClientTransport<reqwest::Client>> {
    let url = url::Url::parse(&variables.expand(url)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| error!(Invalid, "`baseUrl` must be an http:// or https:// address"))?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    for (name, value) in headers.iter().filter(|(name, _)| !RESERVED_HEADERS.contains(&&*name.to_lowercase())) {
        let value = variables.expand(value)?;
        // mcporter sends the variable of `bearerTokenEnv` as it is, so its users put the scheme there.
        let value = value.strip_prefix("Bearer ").filter(|token| token.starts_with("Bearer ")).unwrap_or(&value);
        let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            bail!(Invalid, "header `{name}` holds a character that HTTP does not allow");
        };
        config.custom_headers.insert(name, value);
    }
    Ok(StreamableHttpClientTransport::with_client(http_client(std::time::Duration::MAX)?, config))
}

/// A transport's failure without its URL, which may hold a key.
pub fn describe(failure: &DynamicTransportError) -> String {
    match failure.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(cause)) => {
            let root = std::iter::successors(std::error::Error::source(cause), |cause| cause.source()).last();
            let status = || cause.status().map_or("the request failed".into(), |status| format!("HTTP {status}"));
            root.map_or_else(status, ToString::to_string)
        }
        Some(StreamableHttpError::AuthRequired(_)) => "it wants authorization; give it a token in `headers`".into(),
        _ => clip(&failure.error.to_string(), STDERR_BYTES).into(),
    }
}

/// A server's process. Dropping it kills all that the server started.
pub struct Process {
    group: Group,
    pub stderr: Stderr,
}

impl Process {
    pub fn start(
        program: &str,
        args: &[String],
        cwd: &Path,
        env: &BTreeMap<String, String>,
        variables: Variables,
    ) -> Result<(Self, (ChildStdout, ChildStdin))> {
        let path = variables.expand(program)?;
        let mut command =
            Command::new(if path.contains('/') { crate::toolbox::resolve(cwd, &path) } else { path.into() });
        for arg in args {
            command.arg(variables.expand(arg)?);
        }
        for (name, value) in env {
            command.envs(variables.expand_env(value)?.map(|value| (name, value)));
        }
        command.current_dir(cwd).envs(variables.0.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = Group::spawn(command)
            .map_err(|cause| error!(Failed, "`{program}` did not start in {}: {cause}", cwd.display()))?;
        let child = &mut group.leader;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped");
        };
        Ok((Self { group, stderr: Stderr::follow(stderr) }, (stdout, stdin)))
    }

    /// Waits for the server to exit, then kills what it left, which could hold its pipes open.
    pub async fn exited(&mut self) {
        let _ = self.group.leader.wait().await;
        self.group.signal(Signal::KILL);
    }

    /// The protocol's order, once standard input is closed: wait, terminate, kill.
    pub async fn end(mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            if timeout(GRACE, self.exited()).await.is_ok() {
                return;
            }
            self.group.signal(signal);
        }
        let _ = timeout(GRACE, self.exited()).await;
    }
}

/// The end of a server's standard error.
#[derive(Clone, Default)]
pub struct Stderr(Option<watch::Receiver<Vec<u8>>>);

impl Stderr {
    fn follow(mut pipe: ChildStderr) -> Self {
        let (tail, reader) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
                tail.send_modify(|tail| {
                    tail.extend_from_slice(&chunk[..length]);
                    tail.drain(..tail.len().saturating_sub(STDERR_BYTES));
                });
            }
        });
        Self(Some(reader))
    }

    /// The end of an error message about a server that died.
    pub async fn last_words(&self) -> String {
        let Some(mut tail) = self.0.clone() else { return String::new() };
        let _ = timeout(GRACE, async { while tail.changed().await.is_ok() {} }).await;
        match String::from_utf8_lossy(&tail.borrow()).trim() {
            "" => String::new(),
            text => format!("\nIts standard error ends with:\n{text}"),
        }
    }
}
