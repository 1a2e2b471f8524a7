//! Tells a provider's limits from its other errors, which command-line agents pass on only as text.

use std::sync::LazyLock;
use std::time::Duration;

use fabric_api::{Error, ErrorKind};
use regex::Regex;

use crate::{Failure, FailureKind};

static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i-u)\b429\b|(rate|usage)[ _-]?limit|too many requests|throttl|quota exceeded|resource_exhausted";
    Regex::new(pattern).expect("the pattern is valid")
});

static DELAY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i-u)(?:(?:again|retry) (?:in|after)|requested) ~?(\d+(?:\.\d+)?) ?(ms|s|m|h)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The status comes first, or in brackets after the provider's name. Google's errors are JSON.
static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u)^(?:[A-Za-z ]+\()?(?:400|422)\b|^\{[ -~\n]{0,80}"code\\?": ?(?:400|422)\b"#;
    Regex::new(pattern).expect("the pattern is valid")
});

impl Failure {
    /// A failed model request, classed by what the provider said.
    pub(crate) fn of_request(message: String) -> Self {
        let kind = match () {
            () if is_rate_limit(&message) => FailureKind::RateLimited(delay(&message)),
            () if REFUSAL.is_match(&message) => FailureKind::Refused,
            () => FailureKind::Request,
        };
        Self { message, kind }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(ErrorKind::Failed, failure.message)
    }
}

pub fn is_rate_limit(message: &str) -> bool {
    LIMIT.is_match(message)
}

fn delay(message: &str) -> Option<Duration> {
    let (_, [amount, unit]) = DELAY.captures(message)?.extract();
    let seconds = match unit.to_lowercase().as_str() {
        "ms" => 0.001,
        "m" => 60.0,
        "h" => 3600.0,
        _ => 1.0,
    };
    Duration::try_from_secs_f64(amount.parse::<f64>().ok()? * seconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_told_from_other_errors() {
        let limited = |seconds: Option<u64>| FailureKind::RateLimited(seconds.map(Duration::from_secs));
        for (message, kind) in [
            (r#"429: {"type":"api_error","message":"slow down"}"#, limited(None)),
            ("You have hit your usage limit. Try again in ~12 min.", limited(Some(720))),
            ("Rate limit reached. Please retry after 20s", limited(Some(20))),
            ("400 prompt is too long: 214290 tokens", FailureKind::Refused),
            ("OpenAI API error (422): no", FailureKind::Refused),
            (r#"{"error":{"message":"{\n  \"error\": {\n    \"code\": 400,"#, FailureKind::Refused),
            ("502: upstream 10.0.0.1:400 gave up after 422 ms", FailureKind::Request),
            ("503 overloaded, try again in 5s", FailureKind::Request),
        ] {
            assert_eq!(Failure::of_request(message.into()).kind, kind, "{message}");
        }
    }
}
