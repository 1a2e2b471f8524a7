//! JSON-RPC lines over standard input and output. Every line that cannot be served gets an error, where rmcp's own
//! transport would drop some in silence and leave the client waiting.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorCode, ErrorData, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::mail::Parcel;

const MAX_LINE: usize = 16 << 20;
/// How much of each end of a refused line is searched for its id.
const EDGE: usize = 256;

/// The notices in each response that is about to be sent. They count as delivered once it has been written.
pub type Enclosures = Arc<Mutex<HashMap<RequestId, Parcel>>>;

type Refusal = Box<ServerJsonRpcMessage>;

fn refusal(fault: ErrorData, id: Option<RequestId>) -> Refusal {
    Box::new(ServerJsonRpcMessage::error(fault, id))
}

struct Outgoing {
    message: ServerJsonRpcMessage,
    parcel: Option<Parcel>,
    written: oneshot::Sender<()>,
}

pub struct Wire {
    incoming: mpsc::Receiver<Result<ClientJsonRpcMessage, Refusal>>,
    outgoing: mpsc::UnboundedSender<Outgoing>,
    enclosures: Enclosures,
    ended: CancellationToken,
    initialized: bool,
}

impl Wire {
    pub fn open() -> Self {
        let ((received, incoming), (outgoing, queued)) = (mpsc::channel(16), mpsc::unbounded_channel());
        let ended = CancellationToken::new();
        let (reading, writing) = (ended.clone().drop_guard(), ended.clone().drop_guard());
        std::thread::spawn(move || {
            let (_reading, mut input) = (reading, io::stdin().lock());
            while let Ok(Some(message)) = read(&mut input, MAX_LINE) {
                if received.blocking_send(message).is_err() {
                    break;
                }
            }
        });
        tokio::spawn(async move {
            let _writing = writing;
            write_all(queued).await
        });
        Self { incoming, outgoing, enclosures: Enclosures::default(), ended, initialized: false }
    }

    pub fn enclosures(&self) -> Enclosures {
        self.enclosures.clone()
    }

    /// Fires when the client has closed either stream.
    pub fn ended(&self) -> CancellationToken {
        self.ended.clone()
    }

    fn queue(&self, message: ServerJsonRpcMessage) -> oneshot::Receiver<()> {
        let parcel = match &message {
            JsonRpcMessage::Response(response) => self.enclosures.lock().remove(&response.id),
            _ => None,
        };
        let (written, done) = oneshot::channel();
        _ = self.outgoing.send(Outgoing { message, parcel, written });
        done
    }

    /// Gives the message if it is one for rmcp.
    fn admit(&mut self, message: ClientJsonRpcMessage) -> Result<Option<ClientJsonRpcMessage>, Refusal> {
        match &message {
            JsonRpcMessage::Request(request) => match request.request {
                // This has a client fall back to `initialize`. In the newer protocol a server can ask nothing between calls.
                ClientRequest::DiscoverRequest(_) => {
                    let fault = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "start with initialize", None);
                    return Err(refusal(fault, Some(request.id.clone())));
                }
                ClientRequest::InitializeRequest(_) => self.initialized = true,
                _ => {}
            },
            JsonRpcMessage::Notification(notification) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notification.notification {
                    drop(cancelled.params.request_id.as_ref().and_then(|id| self.enclosures.lock().remove(id)));
                }
            }
            // rmcp would end the session over a response to nothing.
            _ if !self.initialized => return Ok(None),
            _ => {}
        }
        Ok(Some(message))
    }
}

impl Transport<RoleServer> for Wire {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let written = self.queue(message);
        async move { written.await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            match self.incoming.recv().await?.and_then(|message| self.admit(message)) {
                Ok(Some(message)) => return Some(message),
                Ok(None) => {}
                Err(refusal) => _ = self.queue(*refusal),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn write_all(mut queued: mpsc::UnboundedReceiver<Outgoing>) -> io::Result<()> {
    let mut output = tokio::io::stdout();
    while let Some(Outgoing { message, parcel, written }) = queued.recv().await {
        let mut line = serde_json::to_vec(&message)?;
        line.push(b'\n');
        output.write_all(&line).await?;
        output.flush().await?;
        if let Some(parcel) = parcel {
            parcel.delivered();
        }
        _ = written.send(());
    }
    Ok(())
}

/// The next message, or `None` at the end of the input. No more than `limit` bytes of a line are held.
fn read(input: &mut impl BufRead, limit: usize) -> io::Result<Option<Result<ClientJsonRpcMessage, Refusal>>> {
    let mut line = Vec::new();
    let mut fill = |line: &mut Vec<u8>| {
        let count = input.by_ref().take(limit as u64).read_until(b'\n', line)?;
        io::Result::Ok((count, count == limit && !line.ends_with(b"\n")))
    };
    loop {
        line.clear();
        match fill(&mut line)? {
            (0, _) => return Ok(None),
            (_, true) => break,
            _ if line.trim_ascii().is_empty() => {}
            _ => return Ok(Some(parse(&line))),
        }
    }
    loop {
        line.drain(EDGE..line.len() - EDGE);
        if !fill(&mut line)?.1 {
            let text = format!("the message is over {} MiB; put long text in a file and read it there", limit >> 20);
            return Ok(Some(Err(refusal(ErrorData::invalid_request(text, None), request_id(&line)))));
        }
    }
}

fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Refusal> {
    let value: Value = fabric_runners::parse_javascript_json(line)
        .map_err(|fault| refusal(ErrorData::parse_error(format!("the client {fault}"), None), request_id(line)))?;
    let id = value.get("method").and_then(|_| RequestId::deserialize(&value["id"]).ok());
    let message = serde_json::from_value(value).ok();
    // A request with unusable parameters can pass for a notification, which would get no answer.
    let message = message.filter(|message| id.is_none() || matches!(message, JsonRpcMessage::Request(_)));
    message.ok_or_else(|| refusal(ErrorData::invalid_request("this is no JSON-RPC 2.0 message", None), id))
}

/// The id of a request that cannot be parsed, if it stands before the parameters or last of all.
fn request_id(line: &[u8]) -> Option<RequestId> {
    let [start, end] =
        [&line[..line.len().min(EDGE)], &line[line.len().saturating_sub(EDGE)..]].map(String::from_utf8_lossy);
    let first = || {
        let (_, rest) = start.split("\"params\"").next()?.split_once("\"id\":")?;
        serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
    };
    let last = || serde_json::from_str(end.rsplit_once("\"id\":")?.1.trim_end().strip_suffix('}')?).ok();
    start.contains("\"method\"").then(|| first().or_else(last))?
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each message of `input` comes to: `ok`, or an error's code and id.
    fn outcomes(input: &str) -> Vec<String> {
        let mut input = input.as_bytes();
        let describe = |refusal: Refusal| {
            let sent = serde_json::to_value(refusal).unwrap();
            format!("{} {}", sent["error"]["code"], sent["id"])
        };
        let messages = std::iter::from_fn(|| read(&mut input, 1000).unwrap());
        messages.map(|message| message.map_or_else(describe, |_| "ok".into())).collect()
    }

    #[test]
    fn a_long_line_is_refused_under_its_own_id_and_the_next_is_served() {
        for length in (1000..3100).step_by(7) {
            let text = "x".repeat(length);
            let input = format!(
                "{{\"id\":\"a\",\"method\":\"m\",\"params\":\"{text}\"}}\n\
                 {{\"method\":\"m\",\"params\":{{\"id\":1,\"t\":\"{text}\"}},\"id\":2}}\r\n\n\
                 {{\"method\":\"m\",\"params\":{{\"t\":\"{text}\",\"id\":3}}}}\n\
                 {{\"jsonrpc\":\"2.0\",\"id\":4,\"method\":\"ping\"}}"
            );
            assert_eq!(outcomes(&input), ["-32600 \"a\"", "-32600 2", "-32600 null", "ok"]);
        }
    }

    #[test]
    fn a_broken_line_is_told_from_a_wrong_message() {
        let input = "nonsense\n{\"id\":1,\"method\":\"ping\",\n[]\n{\"id\":2,\"method\":7}\n";
        assert_eq!(outcomes(input), ["-32700 null", "-32700 1", "-32600 null", "-32600 2"]);
    }
}
