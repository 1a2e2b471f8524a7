use fabric_guest::Program;
use serde_json::json;

use crate::host::{assert_errors, assert_values, program, run, sandbox, watch};

crate::tests![
    calls_reach_the_host_under_their_refs,
    helpers_fan_out,
    a_failure_starts_no_more_work,
    the_token_budget_stops_helpers,
    a_council_combines_what_it_got,
    functions_in_options_stay_in_the_guest,
];

async fn calls_reach_the_host_under_their_refs() {
    assert_values(&[
        ("return pi.grep('a', { limit: 1 })", r#"["pi.grep", ["a", { "limit": 1 }]]"#),
        ("return (await mcp.my_calc).add({ a: 1 })", r#"["mcp.my_calc.add", [{ "a": 1 }]]"#),
        (
            "return [await mcp.servers(), await extensions.deploy()]",
            r#"[["mcp.servers", []], ["extensions.deploy", []]]"#,
        ),
        ("return tools.call({ ref: 'mesh.get', args: { key: 'k' } })", r#"["mesh.get", [{ "key": "k" }]]"#),
        ("return tools.call({ ref: 'workflow.agent', args: { task: 'hi' } })", r#""hi""#),
        ("return phase('p')", r#"["workflow.phase", ["p"]]"#),
        ("return pi.bash('x')", r#"{ "ok": true, "output": "out", "details": null }"#),
    ])
    .await;
    assert_errors(&[
        ("await tools.call({ ref: 'grep' })", "`grep` is not a ref*line 1"),
        ("await tools.call({ ref: 1 })", "tools.call takes"),
        ("(await pi.bash('x')).trim()", "pi.bash*.output*line 1"),
        ("return `${await tools.call({ ref: 'pi.bash' })}`", ".output"),
        ("await rlm.query({ task: 't', cwd: 'a' })", "`cwd`"),
        ("await rlm.query({ task: 't', runner: 'veda' })", "veda"),
    ])
    .await;
    let seen = run("await rlm.query({ task: 't' }); await agent('t', { label: 'l' })").await;
    let sent =
        json!([["agents.run", [{ "task": "t", "recursive": true }]], ["agents.run", [{ "task": "t", "name": "l" }]]]);
    assert_eq!(json!(seen.calls), sent);
}

async fn helpers_fan_out() {
    assert_values(&[
        ("return [await agent('a'), await workflow.agent('b', { schema: {} })]", r#"["a", { "count": 2 }]"#),
        (
            "let active = 0, peak = 0;
             const job = (ms) => async () => { peak = Math.max(peak, ++active); await new Promise((done) => setTimeout(done, ms)); active--; return ms };
             return [await parallel([9, 1, 5].map(job), { concurrency: 2 }), peak, await parallel(['a'], (item, index) => item + index, 1), await parallel([])]",
            r#"[[9, 1, 5], 2, ["a0"], []]"#,
        ),
        (
            "let release; const fastEnded = new Promise((resolve) => (release = resolve));
             return pipeline(['slow', 'fast'], async (item) => (item === 'slow' && await fastEnded, item.toUpperCase()), (...all) => (release(), all))",
            r#"[["SLOW", "slow", 0], ["FAST", "fast", 1]]"#,
        ),
    ])
    .await;
    assert_errors(&[
        ("\nawait parallel([Promise.resolve(1)])", "functions*line 2"),
        ("await parallel([], 0)", "concurrency"),
        ("await parallel([1], () => 1, { limit: 1 })", "`limit`"),
        ("await agent('task', 'mock/b')", "options"),
        ("await phase('Fix', () => 1)", "takes no function"),
    ])
    .await;
}

async fn a_failure_starts_no_more_work() {
    for fan_out in [
        "parallel(['absent', 'b', 'c'], (path) => pi.read(path), 2)",
        "pipeline(['absent', 'b'], (path) => pi.read(path), () => pi.ls())",
    ] {
        let seen = run(&format!("return {fan_out}.catch((error) => error.code)")).await;
        assert_eq!((seen.outcome, seen.calls.len()), (Ok(Some(json!("not_found"))), 2), "{fan_out}");
    }
}

async fn the_token_budget_stops_helpers() {
    let code = "await agent('a'); const left = budget.remaining(); await agent('b');
        const refused = await Promise.allSettled([agent('c'), rlm.query({ task: 'c' }), council.run({ task: 'c', roles: ['r'] })]);
        return [budget.total, left, workflow.budget.spent(), refused.map(({ reason }) => reason.code)]";
    let seen = watch(&sandbox(), Program { token_budget: Some(150), ..program(code) }).await;
    assert_eq!((seen.outcome, seen.calls.len()), (Ok(Some(json!([150, 40, 220, ["budget", "budget", "budget"]]))), 2));
}

async fn a_council_combines_what_it_got() {
    let seen = run(
        "return (await council.run({ task: 'judge', roles: ['skeptic', 'doomed'], model: 'm', schema: {} })).value",
    )
    .await;
    assert_eq!(seen.outcome, Ok(Some(json!({ "count": 2 }))));
    let [skeptic, _, synthesis] = &seen.calls.iter().map(|(_, arguments)| &arguments[0]).collect::<Vec<_>>()[..] else {
        panic!("{:?}", seen.calls)
    };
    assert_eq!((&skeptic["model"], skeptic.get("schema")), (&json!("m"), None));
    let brief = synthesis["task"].as_str().unwrap();
    assert!(brief.contains(skeptic["task"].as_str().unwrap()) && brief.contains("this member failed"), "{brief}");

    let hopeless = run("return (await council.run({ task: 'judge', roles: ['doomed'] })).status").await;
    assert_eq!((hopeless.outcome, hopeless.calls.len()), (Ok(Some(json!("failed"))), 1));
    assert_values(&[("return (await council.run({ task: 't', roles: ['a', 'b'], synthesize: false })).length", "2")])
        .await;
}

async fn functions_in_options_stay_in_the_guest() {
    for option in
        ["validWhile: ({ a, ...rest }: any) => (a?.n ?? rest.b) as number", "validWhile(facts: any) { return facts.b }"]
    {
        let seen = run(&format!("await tools.call({{ ref: 'agents.create', args: {{ {option} }} }})")).await;
        let stored = &seen.calls[0].1[0]["validWhile"];
        assert_eq!(stored["version"], 1);
        assert_eq!(sandbox().predicate(stored["source"].as_str().unwrap(), &json!({ "b": 3 })).await, Ok(json!(3)));
    }
    let handoff = |when| format!("await tools.call({{ ref: 'agents.handoff', args: {{ model: 'm', when: {when} }} }})");
    let counting = format!(
        "await pi.read('a'); await pi.read('absent').catch(() => {{}}); await tools.call({{ ref: 'pi.ls' }}); let facts; return [{}, facts]",
        handoff(
            "({ calls, count }) => (facts = [calls, count(), count('pi.ls'), count(['pi.ls', 'pi.read']), Object.isFrozen(calls[0])])"
        )
    );
    let expected =
        r#"[["agents.handoff", [{ "model": "m" }]], [[{ "ref": "pi.read" }, { "ref": "pi.ls" }], 2, 1, 2, true]]"#;
    assert_values(&[(&counting, expected)]).await;
    assert_errors(&[
        (&handoff("() => false"), "`when` predicate is false"),
        (&handoff("async () => true"), "synchronous"),
    ])
    .await;
}
