//! A host that answers every call at once, and keeps what it saw.

use fabric_api::{Result, bail};
use fabric_guest::{GuestEvent, Program, Reading, Sandbox};
use serde_json::{Value, json};

pub fn sandbox() -> Sandbox {
    Sandbox::new(std::env::current_exe().unwrap())
}

pub fn program(code: &str) -> Program {
    Program { code: code.into(), ..Program::default() }
}

pub struct Seen {
    pub outcome: Result<Option<Value>>,
    pub calls: Vec<(String, Vec<Value>)>,
    pub printed: Vec<String>,
    pub clock: Vec<Reading>,
}

fn answer(reference: &str, arguments: &[Value]) -> Result<Value> {
    let first = arguments.first().unwrap_or(&Value::Null);
    Ok(match reference {
        "pi.read" if first == "absent" => bail!(NotFound, "no file absent"),
        "pi.read" => first.clone(),
        "pi.bash" => json!({ "ok": true, "output": "out", "details": null }),
        "agents.run" => {
            let usage = json!({ "input": 100, "output": 10 });
            let mut result = json!({ "status": "completed", "text": first["task"], "usage": usage });
            if first["name"] == "doomed" {
                result = json!({ "status": "failed", "error": "no thanks", "text": "", "usage": usage });
            } else if first["schema"].is_object() {
                result["value"] = json!({ "count": 2 });
            }
            result
        }
        _ => json!([reference, arguments]),
    })
}

pub async fn watch(sandbox: &Sandbox, program: Program) -> Seen {
    let (mut calls, mut printed, mut clock) = (Vec::new(), Vec::new(), Vec::new());
    let outcome = match sandbox.start(program).await {
        Err(refusal) => Err(refusal.context("refused")),
        Ok(mut execution) => loop {
            match execution.next().await {
                GuestEvent::Call { id, reference, arguments } => {
                    let result = answer(&reference, &arguments);
                    execution.reply(id, result.map(|value| serde_json::value::to_raw_value(&value).unwrap()));
                    calls.push((reference, arguments));
                }
                GuestEvent::Print(line) => printed.push(line),
                GuestEvent::Fired(_) => {}
                GuestEvent::Idle | GuestEvent::AwaitsTick { .. } => unreachable!("nothing pings or is resumed"),
                GuestEvent::Clock(readings) => clock.extend(readings),
                GuestEvent::Finished(outcome) => break outcome,
            }
        },
    };
    Seen { outcome, calls, printed, clock }
}

pub async fn run(code: &str) -> Seen {
    watch(&sandbox(), program(code)).await
}

/// Runs each program, and compares the JSON of what it returns.
pub async fn assert_values(cases: &[(&str, &str)]) {
    let sandbox = sandbox();
    let mut wrong = Vec::new();
    for (code, expected) in cases {
        let outcome = watch(&sandbox, program(code)).await.outcome;
        if outcome != Ok(Some(serde_json::from_str(expected).unwrap())) {
            wrong.push(format!("{code}\n  gave {:?}\n  not {expected}", outcome.map(|value| json!(value).to_string())));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Runs each program, and expects an error that matches a pattern in which `*` stands for any text.
pub async fn assert_errors(cases: &[(&str, &str)]) {
    let sandbox = sandbox();
    let mut wrong = Vec::new();
    for (code, pattern) in cases {
        let outcome = watch(&sandbox, program(code)).await.outcome;
        let rest = outcome.as_ref().err().and_then(|error| {
            let was_expected = error.message.starts_with("refused") == pattern.starts_with("refused");
            pattern
                .split('*')
                .try_fold(&*error.message, |rest, part| Some(rest.split_once(part)?.1))
                .filter(|_| was_expected)
        });
        if rest.is_none() {
            wrong.push(format!("{code:.200}\n  gave {:.600}\n  not {pattern}", format!("{outcome:?}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
