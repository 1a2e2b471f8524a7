//! `fabric mesh`: topics and keys from a shell.

use fabric_api::actions::mesh::{Delete, Get, List, Publish, Put, Read, Wait};
use fabric_api::{Action, MeshEntry, MeshEvent, Result, ResultFormat, bail};
use fabric_host::{Host, format_value};
use fabric_ui::format::{fit, table};
use serde_json::Value;

use super::Context;
use crate::shell;

#[derive(clap::Subcommand)]
pub enum Mesh {
    /// Append an event to a topic
    Publish {
        topic: String,
        text: Option<String>,
        #[arg(long)]
        kind: Option<String>,
        /// Address it to a participant, by id or name
        #[arg(long)]
        to: Option<String>,
        #[arg(long, value_name = "JSON", value_parser = json)]
        data: Option<Value>,
    },
    /// Print events, oldest first
    Read {
        topic: Option<String>,
        #[arg(long)]
        to: Option<String>,
        /// Print all events past this sequence number, not the newest 100
        #[arg(long, value_name = "SEQUENCE")]
        after: Option<i64>,
        #[arg(long)]
        limit: Option<usize>,
        /// Go on printing events as they come; with --json, one on each line
        #[arg(short, long)]
        follow: bool,
    },
    /// Print a key's value
    Get { key: String },
    /// Write a key
    Put {
        key: String,
        /// JSON, or else text. What starts with { or [ must be JSON, unless it is words after a tag: [WIP] fix
        #[arg(allow_negative_numbers = true, value_parser = json_or_text)]
        value: Value,
        /// Fail unless the key has this version; an unwritten key has 0
        #[arg(long, value_name = "VERSION")]
        if_version: Option<i64>,
    },
    /// Delete a key
    Delete {
        key: String,
        #[arg(long, value_name = "VERSION")]
        if_version: Option<i64>,
    },
    /// List keys with their versions and values
    List {
        prefix: Option<String>,
        #[arg(long)]
        limit: Option<usize>,
    },
}

fn json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

/// What starts like an object or an array was meant as one, so a slip in it is an error rather than text.
fn json_or_text(text: &str) -> Result<Value, String> {
    let start = text.trim_start();
    let is_tagged = (start.strip_prefix('[').and_then(|rest| rest.split_once(']')))
        .is_some_and(|(tag, rest)| !tag.contains(['"', ',', '[', '{']) && rest.contains(char::is_alphabetic));
    match json(text) {
        Err(fault) if start.starts_with(['{', '[']) && !is_tagged => Err(format!(
            "it starts like JSON, but {fault}; correct it, or write the text as a JSON string: {}",
            Value::from(text)
        )),
        // A version or a commit's id may look like a number, which would not keep its digits.
        Ok(Value::Number(number)) if number.to_string() != text.trim() => Ok(text.into()),
        parsed => Ok(parsed.unwrap_or_else(|_| text.into())),
    }
}

fn line(event: &MeshEvent) -> String {
    let MeshEvent { sequence, topic, kind, from, .. } = event;
    let to = event.to.as_ref().map(|to| format!(" to {to}")).unwrap_or_default();
    let body =
        event.text.iter().cloned().chain(event.data.as_ref().map(Value::to_string)).collect::<Vec<_>>().join(" ");
    fit(&format!("{sequence} {topic} {kind} from {}{to}: {body}", from.name), usize::MAX)
}

fn listing(entries: &[MeshEntry]) -> String {
    let row =
        |entry: &MeshEntry| vec![entry.key.clone(), format!("v{}", entry.version), fit(&entry.value.to_string(), 200)];
    table(&entries.iter().map(row).collect::<Vec<_>>())
}

impl Mesh {
    pub async fn execute(self, context: &Context) -> Result<()> {
        context.with_host(async |host| self.perform(host, context).await).await
    }

    async fn perform(self, host: &Host, context: &Context) -> Result<()> {
        match self {
            Self::Publish { topic, text, kind, to, data } => {
                context.show(&host.act(Publish { topic, kind, to, text, data }).await?, line)
            }
            Self::Read { topic, to, after, limit, follow: true } => {
                follow(host, Read { after, topic, to, limit }, context).await
            }
            Self::Read { topic, to, after, limit, follow: false } => {
                let events = read_all(host, Read { after, topic, to, limit }).await?;
                context.show(&events, |events| events.iter().map(line).collect::<Vec<_>>().join("\n"))
            }
            Self::Get { key } => match host.act(Get { key: key.clone() }).await? {
                None if !context.json => bail!(NotFound, "there is no key {key}; `fabric mesh list` shows the keys"),
                entry => context.show(&entry, |entry| {
                    entry.as_ref().map(|entry| format_value(&entry.value, ResultFormat::Json)).unwrap_or_default()
                }),
            },
            Self::Put { key, value, if_version } => {
                let entry = host.act(Put { key, value, if_version }).await?;
                context.show(&entry, |entry| format!("{} is at version {}.", entry.key, entry.version))
            }
            Self::Delete { key, if_version } => {
                let outcome = host.act(Delete { key: key.clone(), if_version }).await?;
                context.show(&outcome, |outcome| {
                    format!("{key} {}.", if outcome.deleted { "is deleted" } else { "was absent" })
                })
            }
            Self::List { prefix, limit } => {
                let page_after = |last: Option<&MeshEntry>, limit| List {
                    prefix: prefix.clone(),
                    after: last.map(|last| last.key.clone()),
                    limit,
                };
                context.show(&all_pages(host, limit, page_after).await?, |entries| listing(entries))
            }
        }
    }
}

/// `page_after` is given the last item so far, and how many more are wanted.
async fn all_pages<T, A: Action<Output = Vec<T>>>(
    host: &Host,
    limit: Option<usize>,
    page_after: impl Fn(Option<&T>, Option<usize>) -> A,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    loop {
        let page = host.act(page_after(items.last(), Some(limit.unwrap_or(usize::MAX) - items.len()))).await?;
        if page.is_empty() {
            return Ok(items);
        }
        items.extend(page);
    }
}

async fn read_all(host: &Host, read: Read) -> Result<Vec<MeshEvent>> {
    if read.after.is_none() {
        let most = host.settings()?.mesh.max_read_events;
        let events = host.act(read.clone()).await?;
        if events.len() == most && read.limit > Some(most) {
            shell::say(&format!("warning: these are the newest {most} (mesh.maxReadEvents); --after 0 gives all"));
        }
        return Ok(events);
    }
    let after = |last: Option<&MeshEvent>| last.map(|last| last.sequence).or(read.after);
    all_pages(host, read.limit, |last, limit| Read { after: after(last), limit, ..read.clone() }).await
}

async fn follow(host: &Host, mut read: Read, context: &Context) -> Result<()> {
    loop {
        let events = host.act(read.clone()).await?;
        events.iter().try_for_each(|event| context.show(event, line))?;
        (read.after, read.limit) = (events.last().map(|last| last.sequence).or(read.after).or(Some(0)), None);
        if events.is_empty() {
            let Read { after, topic, to, .. } = read.clone();
            host.act(Wait { after, topic, to, timeout_ms: None }).await?;
        }
    }
}
