//! What the model has said and been told.
//!
//! - Every tool call is followed by its result, also after a kill.
//! - Messages are kept as the provider sent them, so signed thinking is replayed exactly.
//! - Only a compaction or a refusal changes what is already there, so each request extends the cached one.

use std::borrow::Cow;
use std::path::PathBuf;

use fabric_api::text::clip;
use fabric_api::{Result, Usage, error};
use fabric_runners::Content;
use rig_core::completion::CompletionResponse;
use rig_core::message::{
    AssistantContent, DocumentSourceKind, Image, ImageMediaType, Message, MimeType, ToolResult, ToolResultContent,
    UserContent,
};

use crate::digest::{self, BYTES_PER_TOKEN, Entry, IMAGE_BYTES};
use crate::session::{Record, Session};

/// What a compaction leaves at most, of the summary and of the newest messages each.
const MOST_KEPT_BYTES: usize = 20_000 * BYTES_PER_TOKEN;
/// In less, a summary would lose the task, and a failed run is better than an agent that forgot it.
const LEAST_KEPT_BYTES: usize = 500 * BYTES_PER_TOKEN;

const NO_IMAGE: &str = "(An image is left out here: this model reads only text.)";
const INTERRUPTED: &str = "The agent was stopped during this call. It may or may not have taken effect; check first.";

/// Images that a request goes without.
pub struct Omission {
    /// Also those that the model has seen.
    all: bool,
    note: String,
}

pub struct History {
    summary: Option<String>,
    messages: Vec<Message>,
    /// The size of the summary and the messages.
    bytes: usize,
    /// The provider's last count of the whole context, and `bytes` at that time.
    counted: Option<(u64, usize)>,
    session: Option<Session>,
}

impl Default for History {
    fn default() -> Self {
        Self { summary: None, messages: Vec::with_capacity(1), bytes: 0, counted: None, session: None }
    }
}

impl History {
    pub async fn resume(path: PathBuf) -> Result<Self> {
        let load = move || {
            let mut history = Self::default();
            history.session = Some(Session::open(path, |record| history.apply(record))?);
            Ok(history)
        };
        tokio::task::spawn_blocking(load).await.map_err(|cause| error!(Failed, "cannot load the session: {cause}"))?
    }

    pub fn add_user(&mut self, content: Content) -> Result<()> {
        self.close_calls()?;
        let text = if content.text.trim().is_empty() { "(no text)".into() } else { content.text };
        let images = content.images.into_iter().map(|given| UserContent::Image(image(given)));
        self.add(Message::User { content: [UserContent::text(text)].into_iter().chain(images).collect() })
    }

    pub fn add_reply(&mut self, reply: Box<CompletionResponse>, usage: &Usage) -> Result<()> {
        let head = reply.head();
        let saved = if reply.choice.is_empty() { Ok(()) } else { self.add(head.with_content(reply.choice).into()) };
        self.counted = Some((usage.tokens() + usage.cache_read + usage.cache_write, self.bytes));
        saved
    }

    pub fn add_results(&mut self, results: Vec<ToolResult>) -> Result<()> {
        self.add(Message::User { content: results.into_iter().map(UserContent::ToolResult).collect() })
    }

    /// Answers the calls that a kill left open.
    fn close_calls(&mut self) -> Result<()> {
        let Some(Message::Assistant(last)) = self.messages.last() else { return Ok(()) };
        let results = last.tool_calls().map(|call| call.result(vec![ToolResultContent::text(INTERRUPTED)]));
        let results: Vec<_> = results.map(|result| ToolResult { is_error: true, ..result }).collect();
        if results.is_empty() { Ok(()) } else { self.add_results(results) }
    }

    fn add(&mut self, message: Message) -> Result<()> {
        self.commit(Record::Message(Cow::Owned(message)))
    }

    /// The record counts even if it cannot be saved, so that the conversation stays whole.
    fn commit(&mut self, record: Record) -> Result<()> {
        let saved = self.session.as_mut().map_or(Ok(()), |session| session.append(&record));
        self.apply(record);
        saved
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Message(message) => {
                self.bytes += size(&message);
                self.messages.push(message.into_owned());
            }
            Record::Compaction { summary, tail } => {
                self.bytes = summary.len() + tail.iter().map(size).sum::<usize>();
                self.summary = Some(summary.into_owned()).filter(|summary| !summary.is_empty());
                (self.messages, self.counted) = (tail.into_owned(), None);
            }
        }
    }

    /// Its tokens, going by its size.
    pub fn estimate(&self) -> u64 {
        (self.bytes / BYTES_PER_TOKEN) as u64
    }

    /// The tokens of the whole context, going by the provider's last count.
    pub fn measured(&self) -> u64 {
        self.counted.map_or(0, |(tokens, bytes)| tokens + ((self.bytes - bytes) / BYTES_PER_TOKEN) as u64)
    }

    pub fn messages(&self, system: &str, sees_images: bool, omission: Option<&Omission>) -> Vec<Message> {
        let mut messages = omission.map_or_else(|| self.messages.clone(), |omission| self.without(omission));
        if !sees_images {
            replace_images(&mut messages, NO_IMAGE);
        }
        let lead = [Message::system(system)].into_iter().chain(self.summary.as_deref().map(Message::user));
        lead.chain(messages).collect()
    }

    /// What to leave out after `tried` was refused too: the images that the model has yet to see, then all.
    pub fn wider_omission(&self, tried: Option<&Omission>, cause: &str) -> Option<Omission> {
        let (seen, unseen) = self.messages.split_at(self.first_unseen());
        let all = match tried {
            None if unseen.iter().any(has_image) => false,
            _ if tried.is_none_or(|tried| !tried.all) && seen.iter().any(has_image) => true,
            _ => return None,
        };
        let cause = clip(cause, 300);
        let note = format!(
            "(An image is left out here, as the provider refused the request: {cause}. A smaller copy may pass.)"
        );
        Some(Omission { all, note })
    }

    /// Leaves the images out for good.
    pub fn omit(&mut self, omission: &Omission) -> Result<()> {
        self.rewrite(self.without(omission))
    }

    fn without(&self, omission: &Omission) -> Vec<Message> {
        let mut messages = self.messages.clone();
        replace_images(&mut messages[if omission.all { 0 } else { self.first_unseen() }..], &omission.note);
        messages
    }

    /// Cuts down what the model could not take in, which would otherwise fail every later prompt too.
    pub fn abandon_unseen(&mut self) -> Result<()> {
        let mut messages = self.messages.clone();
        let unseen = &mut messages[self.first_unseen()..];
        replace_images(unseen, "(An image is left out here: the request was too long.)");
        for part in user_parts(unseen) {
            if let UserContent::Text(text) = part {
                text.text = digest::abridge(&text.text, LEAST_KEPT_BYTES).into_owned();
            }
        }
        if messages == self.messages { Ok(()) } else { self.rewrite(messages) }
    }

    fn rewrite(&mut self, messages: Vec<Message>) -> Result<()> {
        let summary = self.summary.clone().unwrap_or_default();
        self.commit(Record::Compaction { summary: summary.into(), tail: messages.into() })
    }

    /// Shrinks to about half of `room` tokens, and says whether that gained anything. What the model has not yet
    /// seen stays out of the summary: a prompt whole, tool results shortened if they must be.
    pub fn compact(&mut self, room: u64) -> Result<bool> {
        let share = (room as usize * BYTES_PER_TOKEN / 4).clamp(LEAST_KEPT_BYTES, MOST_KEPT_BYTES);
        let mut entries = Vec::from_iter(self.summary.as_deref().map(Entry::Summary));
        let mut starts = Vec::new();
        for message in &self.messages {
            starts.push(entries.len());
            transcribe(message, &mut entries);
        }
        let cut = digest::cut(&entries, share);
        let first_kept = starts.partition_point(|start| *start < cut).min(self.first_unseen());
        let summary = match (first_kept, starts.get(first_kept)) {
            (0, _) => self.summary.clone().unwrap_or_default(),
            (_, end) => digest::summarize(&entries[..end.copied().unwrap_or(entries.len())], &[], share),
        };
        let mut tail = self.messages[first_kept..].to_vec();
        shorten_results(&mut tail, share);
        // A small gain is not worth the provider's cache.
        if summary.len() + tail.iter().map(size).sum::<usize>() > self.bytes - self.bytes / 10 {
            return Ok(false);
        }
        self.commit(Record::Compaction { summary: summary.into(), tail: tail.into() }).map(|()| true)
    }

    /// Where the messages start that the model has yet to answer, counting the calls that they answer.
    fn first_unseen(&self) -> usize {
        match self.messages.iter().enumerate().rfind(|(_, message)| matches!(message, Message::Assistant(_))) {
            Some((at, Message::Assistant(reply))) if reply.tool_calls().next().is_some() => at,
            Some((at, _)) => at + 1,
            None => 0,
        }
    }
}

pub fn image(image: fabric_api::Image) -> Image {
    let media_type = ImageMediaType::from_mime_type(&image.mime_type);
    Image { data: DocumentSourceKind::Base64(image.data), media_type, ..Image::default() }
}

fn user_parts(messages: &mut [Message]) -> impl Iterator<Item = &mut UserContent> {
    messages.iter_mut().flat_map(|message| match message {
        Message::User { content } => content.as_mut_slice(),
        _ => &mut [],
    })
}

fn has_image(message: &Message) -> bool {
    let Message::User { content } = message else { return false };
    content.iter().any(|part| match part {
        UserContent::ToolResult(result) => result.content.iter().any(|it| matches!(it, ToolResultContent::Image(_))),
        part => matches!(part, UserContent::Image(_)),
    })
}

fn replace_images(messages: &mut [Message], note: &str) {
    for part in user_parts(messages) {
        match part {
            UserContent::Image(_) => *part = UserContent::text(note),
            UserContent::ToolResult(result) => {
                let images = result.content.iter_mut().filter(|part| matches!(part, ToolResultContent::Image(_)));
                images.for_each(|part| *part = ToolResultContent::text(note));
            }
            _ => {}
        }
    }
}

/// Fits the results' texts in `bytes`. The short ones stay whole, and the long ones share what is left.
fn shorten_results(messages: &mut [Message], mut bytes: usize) {
    let parts = user_parts(messages).flat_map(|part| match part {
        UserContent::ToolResult(result) => result.content.as_mut_slice(),
        _ => &mut [],
    });
    let mut texts: Vec<&mut String> = parts
        .filter_map(|part| if let ToolResultContent::Text(text) = part { Some(&mut text.text) } else { None })
        .collect();
    texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
    while let Some(text) = texts.pop() {
        *text = digest::abridge(text, (bytes / (texts.len() + 1)).max(200)).into_owned();
        bytes = bytes.saturating_sub(text.len());
    }
}

fn transcribe<'a>(message: &'a Message, entries: &mut Vec<Entry<'a>>) {
    match message {
        Message::System { .. } => {}
        Message::User { content } => entries.extend(content.iter().filter_map(|part| match part {
            UserContent::Text(text) => Some(Entry::User(&text.text)),
            UserContent::ToolResult(result) => {
                let text = result.content.iter().find_map(ToolResultContent::as_text).unwrap_or_default();
                Some(Entry::Result { id: result.call.wire(), text, is_error: result.is_error })
            }
            _ => None,
        })),
        Message::Assistant(reply) => entries.extend(reply.content.iter().filter_map(|part| match part {
            AssistantContent::Text(text) => Some(Entry::Assistant(&text.text)),
            AssistantContent::ToolCall(call) => {
                Some(Entry::Call { id: call.id.wire(), tool: &call.function.name, arguments: &call.function.arguments })
            }
            _ => None,
        })),
    }
}

fn size(message: &Message) -> usize {
    let result_size = |part: &ToolResultContent| part.as_text().map_or(IMAGE_BYTES, str::len);
    let user_size = |part: &UserContent| match part {
        UserContent::Text(text) => text.text.len(),
        UserContent::ToolResult(result) => result.content.iter().map(result_size).sum(),
        _ => IMAGE_BYTES,
    };
    let assistant_size = |part: &AssistantContent| match part {
        AssistantContent::Text(text) => text.text.len(),
        AssistantContent::Reasoning(reasoning) => reasoning.text.len(),
        AssistantContent::ToolCall(call) => digest::argument_bytes(&call.function.arguments),
        _ => 0,
    };
    match message {
        Message::System { content } => content.len(),
        Message::User { content } => content.iter().map(user_size).sum(),
        Message::Assistant(reply) => reply.content.iter().map(assistant_size).sum(),
    }
}

#[cfg(test)]
mod tests {
    use rig_core::message::{ToolCall, ToolFunction, ToolName};
    use serde_json::json;

    use super::*;

    fn read(history: &mut History, path: &str) -> ToolCall {
        let call =
            ToolCall::from_wire(path, ToolFunction::new(ToolName::new("read").unwrap(), json!({ "path": path })));
        history.add(AssistantContent::ToolCall(call.clone()).into()).unwrap();
        call
    }

    fn read_and_get(history: &mut History, path: &str, text: String) {
        let call = read(history, path);
        history.add_results(vec![call.result(vec![ToolResultContent::text(text)])]).unwrap();
    }

    #[tokio::test]
    async fn a_session_cut_at_any_byte_goes_on_with_every_call_answered() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("new/session.jsonl");
        let mut history = History::resume(path.clone()).await.unwrap();
        history.add_user("añadir \"x\"\n".to_owned().into()).unwrap();
        read_and_get(&mut history, "a", "é".into());
        let whole = std::fs::read(&path).unwrap();
        for length in 0..=whole.len() {
            std::fs::write(&path, &whole[..length]).unwrap();
            let mut resumed = History::resume(path.clone()).await.unwrap();
            resumed.add_user("again".to_owned().into()).unwrap();
            let json = serde_json::to_string(&resumed.messages).unwrap();
            assert_eq!(json.matches("\"toolcall\"").count(), json.matches("\"toolresult\"").count());
            assert_eq!(json.contains(INTERRUPTED), json.contains("toolcall") && !json.contains('é'));
            assert_eq!(History::resume(path.clone()).await.unwrap().messages, resumed.messages);
        }
    }

    #[tokio::test]
    async fn what_a_provider_refuses_is_gone_in_later_launches() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut history = History::resume(file.path().into()).await.unwrap();
        let show = |history: &mut History, data: &str| {
            let images = vec![fabric_api::Image { data: data.into(), mime_type: "image/png".into() }];
            history.add_user(Content { text: "look".into(), images }).unwrap();
        };
        let kept = |messages| ["OLD", "NEW"].map(|data| serde_json::to_string(&messages).unwrap().contains(data));
        show(&mut history, "OLD");
        history.add(Message::assistant("seen")).unwrap();
        show(&mut history, "NEW");
        let unseen = history.wider_omission(None, "too wide").unwrap();
        let all = history.wider_omission(Some(&unseen), "too many").unwrap();
        assert_eq!(kept(history.messages("", true, Some(&all))), [false, false]);
        assert!(history.wider_omission(Some(&all), "no credit").is_none());
        history.omit(&unseen).unwrap();
        history.add_user("x".repeat(1_000_000).into()).unwrap();
        history.abandon_unseen().unwrap();
        let resumed = History::resume(file.path().into()).await.unwrap();
        assert_eq!(kept(resumed.messages("", true, None)), [true, false]);
        assert!(resumed.estimate() < 5_000);
    }

    #[tokio::test]
    async fn another_programs_file_is_refused_and_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{\"type\":\"session\"}").unwrap();
        assert!(History::resume(file.path().into()).await.err().unwrap().message.contains(":1 is no record"));
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "{\"type\":\"session\"}");
    }

    #[tokio::test]
    async fn compaction_keeps_the_task_and_the_unseen_result_across_launches() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut history = History::resume(file.path().into()).await.unwrap();
        history.add_user("find the leak".to_owned().into()).unwrap();
        assert!(!history.compact(1).unwrap());
        read_and_get(&mut history, "old.rs", "x".repeat(20_000));
        read_and_get(&mut history, "new.rs", format!("START{}END", "y".repeat(20_000)));
        assert!(history.compact(4_000).unwrap());
        assert!(history.estimate() <= 2_000);
        let summary = history.summary.as_deref().unwrap();
        assert!(summary.contains("find the leak") && summary.contains("old.rs"));
        let tail = serde_json::to_string(&history.messages).unwrap();
        assert!(history.messages.len() == 2 && tail.contains("START") && tail.contains("END"));
        let resumed = History::resume(file.path().into()).await.unwrap();
        assert_eq!(resumed.messages("", true, None), history.messages("", true, None));
        read_and_get(&mut history, "last.rs", "z".repeat(20_000));
        assert!(history.compact(0).unwrap() && history.summary.unwrap().contains("find the leak"));
    }
}
