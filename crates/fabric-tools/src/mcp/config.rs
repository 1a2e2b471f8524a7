//! Server definitions, from `mcporter.json` or `mcp.register`. Placeholders stay as written until a connection is made.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

use fabric_api::actions::mcp::Register;
use fabric_api::{Error, Result, bail, error};
use rmcp::model::Tool;
use serde::Deserialize;
use serde_json::Value;

use super::names;
use crate::toolbox::cannot;

type Texts = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Definition {
    pub description: Option<String>,
    pub address: Address,
    pub filter: Filter,
    /// Stands for the entry and its file. A registered server has none.
    pub fingerprint: Option<u64>,
}

/// Which tools may be listed and called, by their exact names or their property names.
#[derive(Clone)]
pub enum Filter {
    Only(Vec<String>),
    Except(Vec<String>),
}

impl Filter {
    /// A name that fits several of the server's `tools` blocks them all, and allows an exact match only.
    pub fn check(&self, tool: &str, tools: &[Tool]) -> Result<()> {
        let fits = |name: &String| name == tool || *name == names::property_name(tool);
        let means = |name: &String| fits(name) && names::find(name, tools.iter().map(|tool| &*tool.name)) == Some(tool);
        match self {
            Self::Only(names) if !names.iter().any(means) => {
                bail!(Denied, "`{tool}` is not in its allowedTools in mcporter.json")
            }
            Self::Except(names) if names.iter().any(fits) => {
                bail!(Denied, "`{tool}` is in its blockedTools in mcporter.json")
            }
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
    /// The entry cannot be read, which fails the calls to this server alone.
    Broken(Error),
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
    mcp_servers: Option<BTreeMap<String, Value>>,
    /// What some editors call it.
    servers: Option<Value>,
}

/// The user's own file: the first that exists where mcporter looks.
pub fn user_file() -> Option<PathBuf> {
    let xdg = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let directories = [xdg.map(|dir| dir.join("mcporter")), std::env::home_dir().map(|home| home.join(".mcporter"))];
    let files = |dir: PathBuf| ["mcporter.json", "mcporter.jsonc"].map(|name| dir.join(name));
    directories.into_iter().flatten().flat_map(files).find(|file| file.exists())
}

/// The servers of one file. An absent or empty file has none, and a disabled server has no definition.
pub fn read(path: &Path) -> Result<BTreeMap<String, Option<Definition>>> {
    let text = match fs::read_to_string(path) {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => String::new(),
        text => text.map_err(cannot("read", path))?,
    };
    let file: Option<File> =
        jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &Default::default())
            .map_err(|fault| error!(Invalid, "{}, line {}: {}", path.display(), fault.line_display(), fault.kind()))?;
    let servers = match file.unwrap_or_default() {
        File { mcp_servers: None, servers: Some(_) } => {
            bail!(Invalid, "{}: rename `servers` to `mcpServers`", path.display())
        }
        file => file.mcp_servers.unwrap_or_default(),
    };
    let broken = |fault: Error| Definition {
        description: None,
        address: Address::Broken(fault.context(path.display())),
        filter: Filter::Except(Vec::new()),
        fingerprint: None,
    };
    let says = |value: &Value, switch: bool| *value == switch || *value == *switch.to_string();
    let define = |(name, entry): (String, Value)| {
        let is_on = !says(&entry["disabled"], true) && !says(&entry["enabled"], false);
        let fingerprint = Some(BuildHasherDefault::<DefaultHasher>::new().hash_one((path, &name, entry.to_string())));
        (name, is_on.then(|| Definition::written(entry).map_or_else(broken, |read| Definition { fingerprint, ..read })))
    };
    Ok(servers.into_iter().map(define).collect())
}

/// What is wrong with a file or with its entries. It starts no server.
pub fn faults(path: &Path) -> Vec<Error> {
    let fault = |(name, definition): (String, Option<Definition>)| match definition?.address {
        Address::Broken(fault) => Some(fault.context(format_args!("MCP server `{name}`"))),
        _ => None,
    };
    read(path).map_or_else(|fault| vec![fault], |servers| servers.into_iter().filter_map(fault).collect())
}

/// A port or a switch is often written without quotes.
fn quote_scalars(value: &mut Value) {
    match value {
        Value::Number(_) | Value::Bool(_) => *value = value.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(quote_scalars),
        Value::Object(fields) => fields.values_mut().for_each(quote_scalars),
        Value::Null | Value::String(_) => {}
    }
}

impl Definition {
    fn written(mut entry: Value) -> Result<Self> {
        let Some(fields) = entry.as_object_mut() else { bail!(Invalid, "a server must be an object") };
        fields.values_mut().filter(|field| field.is_array() || field.is_object()).for_each(quote_scalars);
        let entry: Entry = serde_path_to_error::deserialize(entry).map_err(|fault| error!(Invalid, "{fault}"))?;
        entry.try_into()
    }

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
            (None, Some(blocked)) if blocked.iter().any(|name| name.contains('*')) => {
                bail!(Invalid, "`blockedTools` takes no patterns; name each tool")
            }
            (None, blocked) => Filter::Except(blocked.unwrap_or_default()),
        };
        if let Some(url) = entry.base_url {
            if let Some(token) = entry.bearer_token_env.map(|name| format!("${{{name}}}")).or(entry.bearer_token) {
                headers.insert("Authorization".into(), format!("Bearer {token}"));
            }
            return Ok(Self { description, filter, fingerprint: None, address: Address::Http { url, headers } });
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
            fingerprint: None,
            description,
            filter,
            address: Address::Stdio { program, args: words.chain(args).collect(), line, cwd, env },
        })
    }
}
