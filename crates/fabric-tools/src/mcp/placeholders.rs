//! Environment variables in a server's definition: `${NAME}`, `${env:NAME}`, `${NAME:-default}`, or a whole value of `$env:NAME`.

use std::sync::LazyLock;

use fabric_api::{Result, error};
use regex::Regex;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}|^\$env:(.+)$").expect("the pattern is valid")
});

/// The variables that servers are given, over this process's own.
#[derive(Clone, Copy)]
pub struct Variables<'a>(pub &'a [(String, String)]);

impl Variables<'_> {
    pub fn expand(self, text: &str) -> Result<String> {
        if !text.contains('$') {
            return Ok(text.into());
        }
        let (mut expanded, mut copied) = (String::new(), 0);
        for found in PLACEHOLDER.captures_iter(text) {
            let name = found.get(1).or(found.get(3)).map_or("", |name| name.as_str());
            let value = match (self.get(name), found.get(2)) {
                (value, Some(default)) => value.filter(|value| !value.is_empty()).or(Some(default.as_str().into())),
                (value, None) => value,
            };
            expanded += &text[copied..found.get_match().start()];
            expanded += &value.ok_or_else(|| error!(Invalid, "environment variable {name} is not set; export it"))?;
            copied = found.get_match().end();
        }
        Ok(expanded + &text[copied..])
    }

    /// As in mcporter, an `env` entry that only passes a variable on is left out if that is not set.
    pub fn expand_env(self, text: &str) -> Result<Option<String>> {
        match self.expand(text) {
            Err(_) if text.starts_with("${") && text.find('}') == Some(text.len() - 1) => Ok(None),
            expanded => expanded.map(Some),
        }
    }

    fn get(self, name: &str) -> Option<String> {
        let given = self.0.iter().rfind(|(key, _)| key == name);
        given.map(|(_, value)| value.clone()).or_else(|| std::env::var(name).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_expanded_once_and_a_missing_one_is_named() {
        let given = [("A".into(), "${A}".into()), ("EMPTY".into(), String::new())];
        let variables = Variables(&given);
        assert_eq!(variables.expand("x ${A} $A ${EMPTY:-d}${NOT_SET:-e}${EMPTY}").unwrap(), "x ${A} $A de");
        assert_eq!(variables.expand("$env:A").unwrap(), "${A}");
        assert_eq!(variables.expand("<${env:A}${env:NOT_SET:-d}>").unwrap(), "<${A}d>");
        assert!(variables.expand_env("Bearer ${NOT_SET}").unwrap_err().message.contains("NOT_SET"));
        assert_eq!(variables.expand_env("${NOT_SET}"), Ok(None));
    }
}
