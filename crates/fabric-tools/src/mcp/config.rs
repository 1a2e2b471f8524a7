//! Server definitions, from `mcporter.json` or `mcp.register`. Placeholders stay as written until a connection is made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use fabric_api::actions::mcp::Register;
use fabric_api::{Error, Result, bail, error};
use serde::Deserialize;

use crate::toolbox::cannot;

type Texts = BTreeMap<String, String>;

#[derive(Clone, Deserialize)]
#[serde(try_from = "Entry")]
pub struct Definition {
    pub description: Option<String>,
    pub address: Address,
    pub filter: Filter,
}

/// Which tools may be listed and called, by the names that the server gives them.
#[derive(Clone)]
pub enum Filter {
    Only(Vec<String>),
    Except(Vec<String>),
}

impl Filter {
    pub fn check(&self, tool: &str) -> Result<()> {
        let has = |names: &[String]| names.iter().any(|name| name == tool);
        match self {
            Self::Only(names) if !has(names) => bail!(Denied, "`{tool}` is not in its allowedTools in mcporter.json"),
            Self::Except(names) if has(names) => bail!(Denied, "`{tool}` is in its blockedTools in mcporter.json"),
            _ => Ok(()),
        }
    }
}

#[derive(Clone)]
pub enum Address {
    /// `line` is the text that `program` and `args` were split from, which may be one path with spaces in it.
    Stdio {
        program: String,
        args: Vec<String>,
        line: Option<String>,
        cwd: Option<String>,
        env: Texts,
    },
    Http {
        url: String,
        headers: Texts,
    },
}

/// A server in any of the spellings that mcporter takes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    description: Option<String>,
    #[serde(alias = "executable")]
    command: Option<CommandLine>,
    args: Vec<String>,
    cwd: Option<String>,
    env: Texts,
    #[serde(alias = "base_url", alias = "url", alias = "serverUrl", alias = "server_url")]
    base_url: Option<String>,
    headers: Texts,
    #[serde(alias = "bearer_token")]
    bearer_token: Option<String>,
    #[serde(alias = "bearer_token_env")]
    bearer_token_env: Option<String>,
    #[serde(alias = "allowed_tools")]
    allowed_tools: Option<Vec<String>>,
    #[serde(alias = "blocked_tools")]
    blocked_tools: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`command` must be a string or a list of strings")]
enum CommandLine {
    Text(String),
    Words(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    mcp_servers: BTreeMap<String, Definition>,
}

/// The user's own file: the first that exists where mcporter looks.
pub fn user_file() -> Option<PathBuf> {
    let xdg = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let directories = [xdg.map(|dir| dir.join("mcporter")), std::env::home_dir().map(|home| home.join(".mcporter"))];
    let files = |dir: PathBuf| ["mcporter.json", "mcporter.jsonc"].map(|name| dir.join(name));
    directories.into_iter().flatten().flat_map(files).find(|file| file.exists())
}

/// The servers of one file. An absent or empty file has none.
pub fn read(path: &Path) -> Result<BTreeMap<String, Definition>> {
    let text = match fs::read_to_string(path) {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => String::new(),
        text => text.map_err(cannot("read", path))?,
    };
    let file: Option<File> =
        jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &Default::default())
            .map_err(|fault| error!(Invalid, "{}, line {}: {}", path.display(), fault.line_display(), fault.kind()))?;
    Ok(file.unwrap_or_default().mcp_servers)
}

impl Definition {
    pub fn registered(args: Register) -> Result<Self> {
        Self::try_from(Entry {
            description: args.description,
            command: args.command.map(CommandLine::Text),
            args: args.args.unwrap_or_default(),
            cwd: args.cwd,
            env: args.env.unwrap_or_default(),
            base_url: args.base_url,
            headers: args.headers.unwrap_or_default(),
            ..Entry::default()
        })
    }
}

impl TryFrom<Entry> for Definition {
    type Error = Error;

    fn try_from(entry: Entry) -> Result<Self> {
        let Entry { description, args, cwd, env, mut headers, .. } = entry;
        let filter = match (entry.allowed_tools, entry.blocked_tools) {
            (Some(_), Some(_)) => bail!(Invalid, "a server takes `allowedTools` or `blockedTools`, not both"),
            (Some(allowed), None) => Filter::Only(allowed),
            (None, blocked) => Filter::Except(blocked.unwrap_or_default()),
        };
        if let Some(url) = entry.base_url {
            if let Some(token) = entry.bearer_token_env.map(|name| format!("${{{name}}}")).or(entry.bearer_token) {
                headers.insert("Authorization".into(), format!("Bearer {token}"));
            }
            return Ok(Self { description, filter, address: Address::Http { url, headers } });
        }
        let mut line: Option<String> = None;
        let words = match entry.command {
            Some(CommandLine::Text(text)) if args.is_empty() => {
                shlex::split(line.insert(text)).ok_or_else(|| error!(Invalid, "`command` has an unclosed quote"))?
            }
            Some(CommandLine::Text(program)) => vec![program],
            Some(CommandLine::Words(words)) => words,
            None => Vec::new(),
        };
        let mut words = words.into_iter();
        let Some(program) = words.next() else { bail!(Invalid, "a server needs `command` or `baseUrl`") };
        Ok(Self {
            description,
            filter,
            address: Address::Stdio { program, args: words.chain(args).collect(), line, cwd, env },
        })
    }
}
