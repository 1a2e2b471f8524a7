//! What a failed request means for the next one.

use std::time::Duration;

use fabric_api::text::clip;
use rig_core::ProviderError;
use serde_json::Value;

use super::streams::Redirected;

/// How Anthropic, OpenAI, Gemini, OpenRouter, llama.cpp, vLLM and their like say that the input is too long.
const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "request_too_large",
    "context window",
    "context_window",
    "context length",
    "context_length",
    "context size",
    "context limit",
    "input token count",
    "maximum prompt length",
    "reduce the length of the messages",
];
const RATE_LIMIT: &[&str] = &["rate_limit", "rate limit", "resource_exhausted"];
const SCHEMA: &[&str] = &["response_format", "schema", "grammar", "output_config.format", "text.format", "mime type"];
/// Errors inside a stream that another try would meet again.
const LASTING: &[&str] = &["invalid_", "authentication_error", "permission_error", "not_found", "policy"];
/// Reasons for ending a reply that another try may not meet.
const PASSING_STOP: &[&str] = &["finish_reason: error", "network_error", "overloaded", "server_error"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    Passing,
    RateLimit,
    Overflow,
    /// The endpoint may have refused constrained decoding.
    Schema,
    /// The next try follows the redirect.
    Redirected,
    Final,
}

#[derive(Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// Whether the request might pass without its images. Not every provider names them as the cause.
    pub may_be_images: bool,
    /// Whether the provider found fault with what the request holds.
    pub is_refused: bool,
}

impl Fault {
    pub fn new(kind: FaultKind, message: String) -> Self {
        Self { kind, may_be_images: mentions(&message, &["image"]), message, retry_after: None, is_refused: false }
    }

    pub(super) fn of(error: &ProviderError, secrets: &[String], silence: Duration) -> Self {
        let Some(response) = error.provider_response() else {
            let kind = match () {
                () if transport_causes(error).any(|cause| cause.is::<Redirected>()) => FaultKind::Redirected,
                () if error.is_retryable() => FaultKind::Passing,
                () => FaultKind::Final,
            };
            return Self::new(kind, scrub(&without_response(error, silence), secrets));
        };
        let body: Value = serde_json::from_str(&response.body).unwrap_or_default();
        let error = error_in(&body);
        // An error inside a stream has no status, or the stream's 200. Gateways give the true one as its code.
        let status = response.status.filter(|status| !status.is_success()).map(|status| u64::from(status.as_u16()));
        let status = status.or(error["code"].as_u64().filter(|code| matches!(code, 400..=404 | 413 | 422 | 429)));
        let said = match message_of(error) {
            Some(message) => message,
            None if body["response"].is_object() => "the reply failed".into(),
            None => response.body.clone(),
        };
        let labels = ["code", "type", "status", "param"].map(|key| error[key].as_str().unwrap_or_default()).join(" ");
        let says = |phrases| mentions(&labels, phrases) || mentions(&said, phrases);
        let kind = match status {
            _ if response.refusal || says(&["insufficient_quota"]) => FaultKind::Final,
            Some(429) => FaultKind::RateLimit,
            None if says(RATE_LIMIT) => FaultKind::RateLimit,
            _ if status == Some(413) || says(OVERFLOW) => FaultKind::Overflow,
            Some(400 | 422) if says(SCHEMA) => FaultKind::Schema,
            None if !says(LASTING) => FaultKind::Passing,
            _ if response.is_retryable() => FaultKind::Passing,
            _ => FaultKind::Final,
        };
        let is_refused = matches!(status, Some(400 | 415 | 422)) && kind != FaultKind::Overflow;
        let may_be_images = kind != FaultKind::RateLimit && (is_refused || status == Some(413) || says(&["image"]));
        let said = scrub(&said, secrets);
        let message = match status {
            Some(status @ (401 | 403)) => format!("HTTP {status}: {said}; check the provider's API key"),
            Some(status) => format!("HTTP {status}: {said}"),
            None => said,
        };
        let header = |name: &str| response.headers.as_ref()?.get(name)?.to_str().ok();
        Self { kind, message, retry_after: retry_after(header, &body), may_be_images, is_refused }
    }

    pub(super) fn of_stop(reason: &str, secrets: &[String]) -> Self {
        let kind = match () {
            // Gemini goes on to quote the call that the model wrote.
            () if mentions(reason, &["malformed"]) => FaultKind::Passing,
            () if mentions(reason, OVERFLOW) => FaultKind::Overflow,
            () if mentions(reason, PASSING_STOP) => FaultKind::Passing,
            () => FaultKind::Final,
        };
        Self::new(kind, scrub(reason, secrets))
    }
}

/// The error alone. The rest of a body may repeat the prompt, whose words say nothing of the fault.
fn error_in(body: &Value) -> &Value {
    let places = [&body["response"]["error"], &body["error"], &body[0]["error"], &body["detail"][0], &body["detail"]];
    // Some servers give a status's name as `error`, beside the message.
    let is_flat = body["message"].is_string() && !body["error"].is_object();
    places.into_iter().find(|place| !place.is_null() && !is_flat).unwrap_or(body)
}

fn message_of(error: &Value) -> Option<String> {
    let message = error.as_str().or(error["message"].as_str());
    // OpenRouter encloses the upstream's error, and FastAPI servers name the field that they refuse.
    match (message, error["metadata"]["raw"].as_str(), error["msg"].as_str()) {
        (Some(message), Some(raw), _) => {
            let upstream = message_of(error_in(&serde_json::from_str(raw).unwrap_or_default()));
            Some(format!("{message}: {}", upstream.as_deref().unwrap_or(raw)))
        }
        (None, _, Some(message)) => Some(format!("{message}: {}", error["loc"])),
        _ => message.map(str::to_owned),
    }
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn without_response(error: &ProviderError, silence: Duration) -> String {
    let Some(innermost) = transport_causes(error).last() else { return error.to_string() };
    let cause = transport_causes(error).find_map(|error| error.downcast_ref::<reqwest::Error>());
    if cause.is_some_and(|cause| cause.is_timeout() && !cause.is_connect()) {
        return format!("the provider sent nothing for {silence:?} (httpIdleTimeoutMs in Pi's settings.json)");
    }
    format!("the connection failed: {innermost}")
}

fn transport_causes(error: &ProviderError) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    let transport =
        if let ProviderError::Http(cause) = error { Some(&**cause as &dyn std::error::Error) } else { None };
    std::iter::successors(transport, |cause| cause.source())
}

fn scrub(text: &str, secrets: &[String]) -> String {
    let text = secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
    clip(text.trim(), 1_000).into_owned()
}

/// OpenAI's milliseconds, the standard header's seconds or date, or the `RetryInfo` in Gemini's body.
fn retry_after<'a>(header: impl Fn(&str) -> Option<&'a str>, body: &Value) -> Option<Duration> {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let until = |date: &str| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    };
    let in_body = || {
        let delay = body["error"]["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
        number(delay.strip_suffix('s')?)
    };
    let millis = header("retry-after-ms").and_then(number).map(|millis| millis / 1000.0);
    let standard = || header("retry-after").and_then(|text| number(text).or_else(|| until(text)));
    Duration::try_from_secs_f64(millis.or_else(standard).or_else(in_body)?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn statuses_and_bodies_are_told_apart() {
        use FaultKind::*;
        for (status, body, kind) in [
            (400, "try again, the server is overloaded", Final),
            (400, "prompt is too long: 210000 tokens > 200000 maximum", Overflow),
            (400, "the request exceeds the available context size", Overflow),
            (400, "This response_format type is unavailable now", Schema),
            (429, "input token count per minute exceeded", RateLimit),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, Final),
            (529, "", Passing),
            (200, r#"{"error":{"type":"overloaded_error"}}"#, Passing),
            (200, r#"{"error":{"type":"rate_limit_error"}}"#, RateLimit),
            (200, r#"{"error":{"type":"invalid_request_error"}}"#, Final),
        ] {
            let error = ProviderError::from_http_response(status.try_into().unwrap(), body);
            assert_eq!(Fault::of(&error, &[], Duration::MAX).kind, kind, "{status} {body}");
        }
    }

    #[test]
    fn only_the_error_is_read_and_not_the_prompt_beside_it() {
        use FaultKind::*;
        let echo = "Mind the rate limit, the context window, the schema and our policy on insufficient_quota.";
        let failed = |code: &str| {
            let error = json!({ "code": code, "message": "No." });
            json!({ "type": "response.failed", "response": { "instructions": echo, "error": error } })
        };
        let upstream = json!({ "error": { "message": "prompt is too long" }, "request": echo }).to_string();
        for (status, body, kind, message) in [
            (200, failed("server_error"), Passing, "No."),
            (200, failed("rate_limit_exceeded"), RateLimit, "No."),
            (200, failed("context_length_exceeded"), Overflow, "No."),
            (200, failed("invalid_prompt"), Final, "No."),
            (200, json!({ "response": { "instructions": echo, "error": null } }), Passing, "the reply failed"),
            (200, json!({ "type": "error", "code": "rate_limit_exceeded", "message": "No." }), RateLimit, "No."),
            (200, json!({ "error": { "code": 429, "message": "No." } }), RateLimit, "HTTP 429: No."),
            (400, json!({ "error": { "message": "No.", "failed_generation": echo } }), Final, "HTTP 400: No."),
            (422, json!({ "detail": [{ "msg": "No", "loc": ["n"], "input": echo }] }), Final, "HTTP 422: No: [\"n\"]"),
            (
                400,
                json!({ "error": { "message": "Upstream", "metadata": { "raw": upstream } } }),
                Overflow,
                "HTTP 400: Upstream: prompt is too long",
            ),
        ] {
            let fault = Fault::of(
                &ProviderError::from_http_response(status.try_into().unwrap(), body.to_string()),
                &[],
                Duration::MAX,
            );
            assert_eq!((fault.kind, &*fault.message), (kind, message), "{body}");
        }
        assert_eq!(Fault::of_stop(&format!("MALFORMED_FUNCTION_CALL: {echo}"), &[]).kind, Passing);
    }

    #[test]
    fn every_way_of_asking_for_a_delay_is_read() {
        let from = |key, value| retry_after(|name| (name == key).then_some(value), &Value::Null);
        assert_eq!(from("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        assert_eq!(from("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert!(from("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_secs(3600)));
        assert_eq!(["-1", "soon", "1e300"].map(|value| from("retry-after", value)), [None; 3]);
        let gemini = json!({ "error": { "details": [{}, { "retryDelay": "1.5s" }] } });
        assert_eq!(retry_after(|_| None, &gemini), Some(Duration::from_millis(1500)));
    }
}
