//! How long to wait for a provider and how often to try again: Pi's settings, with Pi's defaults.

use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Patience {
    /// How long a stream may send nothing.
    pub silence: Duration,
    retries: u64,
    first_delay: Duration,
    longest_delay: Duration,
    /// The longest `Retry-After` that is waited out.
    longest_asked: Duration,
}

impl Patience {
    pub fn from_settings(settings: &Value) -> Self {
        let millis = |value: &Value, default| Duration::from_millis(value.as_u64().unwrap_or(default));
        let limit = |value: &Value, default| {
            if value == 0 || value == "disabled" { Duration::MAX } else { millis(value, default) }
        };
        let retry = &settings["retry"];
        Self {
            silence: limit(&settings["httpIdleTimeoutMs"], 300_000),
            retries: if retry["enabled"] == false { 0 } else { retry["maxRetries"].as_u64().unwrap_or(3) },
            first_delay: millis(&retry["baseDelayMs"], 2_000),
            longest_delay: millis(&retry["maxAgentDelayMs"], 60_000),
            longest_asked: limit(&retry["provider"]["maxRetryDelayMs"], 60_000),
        }
    }

    /// The wait before another try when `retried` have been made, or `None` to give up.
    pub fn delay(&self, retried: u32, asked: Option<Duration>) -> Option<Duration> {
        if u64::from(retried) >= self.retries || asked.is_some_and(|asked| asked > self.longest_asked) {
            return None;
        }
        let backoff = self.first_delay.saturating_mul(2u32.saturating_pow(retried)).min(self.longest_delay);
        let delay = asked.unwrap_or(backoff);
        // Siblings that failed together must not return together.
        Some(delay.saturating_add(delay.mul_f64(fastrand::f64() / 8.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backs_off_honours_what_is_asked_and_gives_up() {
        let patience = Patience::from_settings(&Value::Null);
        let seconds =
            |retried, asked: Option<u64>| Some(patience.delay(retried, asked.map(Duration::from_secs))?.as_secs());
        assert_eq!([0, 1, 2, 3].map(|retried| seconds(retried, None)), [Some(2), Some(4), Some(8), None]);
        assert_eq!([0, 5, 61].map(|asked| seconds(2, Some(asked))), [Some(0), Some(5), None]);
    }
}
