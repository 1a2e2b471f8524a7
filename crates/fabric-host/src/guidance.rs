//! The `guidance` setting: text for the system prompts of matching models.

use fabric_api::settings::{GuidanceTarget, Settings};

pub(crate) fn guidance(settings: &Settings, model: &str, target: GuidanceTarget) -> Option<String> {
    let matches = |pattern: &String| {
        let expression = pattern.split('*').map(regex::escape).collect::<Vec<_>>().join(".*");
        regex::Regex::new(&format!("^{expression}$")).is_ok_and(|expression| expression.is_match(model))
    };
    let texts: Vec<&str> = (settings.guidance.iter())
        .filter(|entry| entry.targets.as_ref().is_none_or(|targets| targets.contains(&target)))
        .filter(|entry| entry.models.iter().any(matches))
        .map(|entry| entry.content.as_str())
        .collect();
    (!texts.is_empty()).then(|| texts.join("\n\n"))
}

impl crate::Host {
    /// What to append to Main's system prompt while it runs on `model`. A child's parent has appended the child's.
    pub fn main_guidance(&self, model: &str) -> Option<String> {
        guidance(&*self.settings().ok().filter(|_| self.caller().is_root())?, model, GuidanceTarget::Main)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_by_pattern_and_target() {
        let settings = serde_json::from_value(serde_json::json!({ "guidance": [
            { "models": ["open*/gpt-4.*"], "content": "both" },
            { "models": ["*"], "targets": ["main"], "content": "main" },
        ] }))
        .unwrap();
        let text = |model, target| guidance(&settings, model, target);
        assert_eq!(text("openrouter/openai/gpt-4.1", GuidanceTarget::Main).unwrap(), "both\n\nmain");
        assert_eq!(text("openai/gpt-4.1", GuidanceTarget::Participant).unwrap(), "both");
        assert_eq!(text("openai/gpt-4o", GuidanceTarget::Participant), None);
    }
}
