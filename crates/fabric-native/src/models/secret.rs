//! Keys and header values as `models.json` writes them: literal text, `$NAME` or `${NAME}`, or `!command`.
//! No message here quotes a value or a command.

use std::process::Stdio;
use std::time::Duration;

use fabric_api::{Result, bail, error};

const COMMAND_LIMIT: Duration = Duration::from_secs(10);

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub fn is_command(written: &str) -> bool {
    written.starts_with('!')
}

pub async fn reveal(written: &str) -> Result<String> {
    let Some(script) = written.strip_prefix('!') else { return Ok(interpolate(written)?.trim().into()) };
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-c", script]).stdin(Stdio::null()).kill_on_drop(true);
    let Ok(output) = tokio::time::timeout(COMMAND_LIMIT, command.output()).await else {
        bail!(Timeout, "its command in models.json took over {} s", COMMAND_LIMIT.as_secs());
    };
    let output = output?;
    let value = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if !output.status.success() || value.is_empty() {
        bail!(Failed, "its command in models.json gave no value ({}); try it in a shell", output.status);
    }
    Ok(value)
}

pub fn interpolate(written: &str) -> Result<String> {
    let mut value = String::new();
    let mut rest = written;
    while let Some((before, after)) = rest.split_once('$') {
        value += before;
        rest = if let Some((name, after)) = split_name(after) {
            value += &variable(name).ok_or_else(|| error!(NotFound, "{name} is not set; export it"))?;
            after
        } else if after.starts_with(['$', '!']) {
            value += &after[..1];
            &after[1..]
        } else {
            value.push('$');
            after
        };
    }
    Ok(value + rest)
}

/// Splits `NAME...` or `{NAME}...` after the name.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix('{').unwrap_or(text);
    let end = inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(inner.len());
    let (name, rest) = inner.split_at(end);
    let rest = if text.starts_with('{') { rest.strip_prefix('}')? } else { rest };
    name.starts_with(|c: char| !c.is_ascii_digit()).then_some((name, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_in_and_the_rest_is_literal() {
        let path = std::env::var("PATH").unwrap();
        assert_eq!(interpolate("a$PATH-${PATH}b").unwrap(), format!("a{path}-{path}b"));
        assert_eq!(interpolate("$!x $$PATH $1 ${no name} ${open é$").unwrap(), "!x $PATH $1 ${no name} ${open é$");
        assert!(interpolate("$FABRIC_NO_SUCH_KEY").unwrap_err().message.starts_with("FABRIC_NO_SUCH_KEY is not set"));
    }
}
