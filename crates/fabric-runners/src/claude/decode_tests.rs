use super::*;

const START: &str = r#"{"type":"stream_event","event":{"type":"message_start","message":{"id":"msg_1","content":[],"usage":{"input_tokens":100,"output_tokens":0}}}}"#;
const TEXT: &str = r#"{"type":"assistant","message":{"id":"msg_1","model":"m","content":[{"type":"text","text":"looking"}],"usage":{"input_tokens":100,"output_tokens":0}}}"#;
const CALL: &str = r#"{"type":"assistant","message":{"id":"msg_1","model":"m","content":[{"type":"tool_use","id":"t1","name":"Bash","input":{}}],"usage":{"input_tokens":100,"output_tokens":0}}}"#;
const DELTA: &str = r#"{"type":"stream_event","event":{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":10}}}"#;
const STOP: &str = r#"{"type":"stream_event","event":{"type":"message_stop"}}"#;
const OUTPUT: &str = r#"{"type":"user","message":{"role":"user","content":[{"type":"tool_result","content":"Exit code 1","is_error":true,"tool_use_id":"t1"}]}}"#;
const HOOK: &str = r#"{"type":"control_request","request_id":"h1","request":{"subtype":"hook_callback","callback_id":"PostToolBatch"}}"#;
const USAGE: &str = r#"{"type":"control_response","response":{"subtype":"success","request_id":"usage","response":{"session":{"total_cost_usd":0.25}}}}"#;
const QUEUED: &str = r#"{"type":"command_lifecycle","command_uuid":"u","state":"queued"}"#;
const STARTED: &str = r#"{"type":"command_lifecycle","command_uuid":"u","state":"started"}"#;
const RESULT: &str = r#"{"total_cost_usd":1.5,"modelUsage":{"m":{"inputTokens":1100,"outputTokens":10},"small":{"inputTokens":5}},"is_error":false,"subtype":"success","structured_output":{"value":[1]},"type":"result"}"#;
const LIMITED: &str =
    r#"{"is_error":true,"subtype":"success","api_error_status":429,"result":"API Error: busy","type":"result"}"#;

/// The events of `lines`, and the types of what is sent back.
fn feed(decoder: &mut Decoder, lines: &[&str]) -> (Vec<RunEvent>, Vec<String>) {
    lines.iter().for_each(|line| decoder.decode(serde_json::from_str(line).unwrap()));
    let sent = decoder.outgoing.drain(..).map(|record| record["type"].as_str().unwrap().to_owned());
    (decoder.events.drain(..).collect(), sent.collect())
}

fn reply(calls_tools: bool) -> RunEvent {
    let usage = Usage { input: 100, output: 10, ..Usage::default() };
    RunEvent::Reply { text: "looking".into(), thinking: None, usage, calls_tools }
}

#[test]
fn the_blocks_of_a_message_make_one_reply_that_precedes_its_tools() {
    let (events, _) = feed(&mut Decoder::default(), &[START, TEXT, CALL, OUTPUT, DELTA, STOP]);
    let started = RunEvent::ToolStarted { id: "t1".into(), name: "Bash".into(), args: json!({}) };
    let ended = RunEvent::ToolEnded { id: "t1".into(), output: "Exit code 1".into(), is_error: true };
    assert_eq!(events, [reply(true), started, ended]);
}

#[test]
fn a_resumed_session_counts_only_what_is_new() {
    let mut decoder = Decoder::new(false, true, Usage { input: 1000, cost: 1.0, ..Usage::default() });
    let (events, _) = feed(&mut decoder, &[START, TEXT, DELTA, STOP, RESULT]);
    let spent = RunEvent::Spent(Usage { input: 5, cost: 0.5, ..Usage::default() });
    assert_eq!(events, [reply(false), spent, RunEvent::Settled(Ok(Some(json!([1]))))]);
}

#[test]
fn a_metered_child_is_held_until_its_cost_is_known() {
    let mut decoder = Decoder::new(true, false, Usage::default());
    let (_, sent) = feed(&mut decoder, &[START, CALL, STOP, OUTPUT, HOOK]);
    assert_eq!(sent, ["control_request", "control_request"]);
    let spent = RunEvent::Spent(Usage { cost: 0.25, ..Usage::default() });
    assert_eq!(feed(&mut decoder, &[USAGE]), (vec![spent], vec![]));
    assert_eq!(feed(&mut decoder, &[USAGE]), (vec![RunEvent::WantsRequest], vec!["control_response".into()]));
}

#[test]
fn steering_is_queued_before_the_hook_is_released() {
    let mut decoder = Decoder::default();
    ["one", "two"].into_iter().for_each(|text| decoder.steer(text.into()));
    decoder.decode(serde_json::from_str(HOOK).unwrap());
    assert_eq!(decoder.outgoing[0]["message"]["content"][0]["text"], "one\n\ntwo");
    assert_eq!(feed(&mut decoder, &[]).1, ["user"]);
    assert_eq!(feed(&mut decoder, &[QUEUED, STARTED]), (vec![RunEvent::SteeringRead], vec!["control_response".into()]));
}

#[test]
fn late_steering_gets_another_turn() {
    let mut decoder = Decoder::default();
    decoder.steer("late".into());
    let (events, sent) = feed(&mut decoder, &[RESULT]);
    assert_eq!((matches!(events[..], [RunEvent::Spent(_)]), sent), (true, vec!["user".into()]));
    let failure = Failure { message: "API Error: busy".into(), kind: FailureKind::RateLimited(None) };
    assert_eq!(
        feed(&mut decoder, &[QUEUED, STARTED, LIMITED]).0,
        [RunEvent::SteeringRead, RunEvent::Settled(Err(failure))]
    );
}

#[test]
fn damaged_records_give_sound_costs() {
    let samples = [START, TEXT, CALL, DELTA, STOP, OUTPUT, HOOK, USAGE, QUEUED, STARTED, RESULT, LIMITED];
    crate::fuzz::streams(&samples, |records| {
        let mut decoder = Decoder::new(true, true, Usage::default());
        decoder.steer("late".into());
        records.into_iter().for_each(|record| decoder.decode(record));
        decoder.events.into()
    });
}
