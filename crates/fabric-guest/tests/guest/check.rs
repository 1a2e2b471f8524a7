use fabric_api::ErrorKind;
use serde_json::json;

use crate::host::{assert_errors, sandbox};

crate::tests![faults_are_refused_with_line_and_advice, correct_programs_pass, predicates_are_pure_and_bounded];

async fn faults_are_refused_with_line_and_advice() {
    let nested = |depth| format!("return {}{};", "[".repeat(depth), "]".repeat(depth));
    assert_errors(&[
        ("await pi.ls();\r\nconst broken = ;", "refused*syntax error*line 2: const broken = ;"),
        ("let a;\nlet a;", "refused*already been declared*line 2"),
        ("\nreturn /(/;", "refused*line 2"),
        ("const total = 1;\nreturn totl;", "refused*`totl` is not declared; did you mean `total`?*line 2"),
        ("count = 1;", "refused*`count` is not declared"),
        ("return process.env;", "refused*`process`*pi.bash"),
        ("return read('a');", "refused*`pi.read`"),
        (
            "agents.rnu({});\nagent('x', { modle: 'm' });",
            "refused*did you mean `run`?*line 1*did you mean `model`?*line 2",
        ),
        ("pi.read('a', { ofset: 1 });", "refused*pi.read: unknown option `ofset`"),
        ("import fs from 'node:fs';", "refused*cannot import*pi.read*line 1"),
        ("await import('node:fs');", "refused*cannot import"),
        ("export default 1;", "refused*cannot export*return"),
        ("}); (function () {", "refused*syntax error"),
        (&nested(501), "refused*nested more than 500"),
        (&nested(100_000), "refused*nested more than 500"),
        (&" ".repeat(5 << 20), "refused*larger than 4 MiB"),
    ])
    .await;
    assert_eq!(sandbox().check("nope()").await.unwrap_err().kind, ErrorKind::Invalid);
}

async fn correct_programs_pass() {
    let sandbox = sandbox();
    let long_sum = format!("return 1{};", " + 1".repeat(3000));
    let mut refused = Vec::new();
    for code in [
        "",
        "return 1 // no line end",
        "if (typeof process !== 'undefined') return process.version;",
        "const a: Missing<Other> = 1 as Third; type T = typeof elsewhere; interface I extends Gone {}",
        "class A implements Shape { declare x: number; y?: Foo }",
        "abstract class A { abstract m(a: Foo): void } function f(a: string): void; function f(a: any) {}",
        "import type { AgentResult } from './fabric'; let r: AgentResult; export {};",
        "declare const given: string; namespace N { export const a = 1 } const enum E { A, B = A + 1 } return N.a + E.B",
        "(globalThis as any).shared = 1; return shared;",
        "Object.assign(globalThis, { shared: 1 }); return shared;",
        "globalThis['a' + 'b'] = 1; return ab;",
        "const agents = { rnu() {} }; agents.rnu(); const agent = (a, b) => 1; agent('x', { modle: 1 });",
        "if (agents.future) agents.future(); agents.later?.(); (agents as any).never();",
        "agents.run({ task: 't', modle: 'm' } as any); pi.bash({ cmd: 'ls', timeoutMs: 1, extra: undefined });",
        "agent('t', { label: 'l', ...{}, schema: { anything: 1 } }); phase('p', { total: 1 });",
        "mcp.server.tool({ a: 1 }); extensions.any({ b: 1 }); workflow.parallel([], { concurrency: 1 });",
        "workflow.budget.spent(); workflow.log({ a: 1 }); pi.hasOwnProperty('read');",
        "const package = 1, public = 2; function f() {} function f() {} return arguments.length;",
        "for await (const a of []) {} outer: for (;;) break outer; return [atob, btoa, queueMicrotask, undefined];",
        r"return [/{[\w-.]}\-]\1/, /(?<a>.)\k<a>(?<!b)/s, /\p{L}/u, /[\w--\d]/v];",
        "using held = { [Symbol.dispose]() {} };",
        &long_sum,
    ] {
        refused.extend(sandbox.check(code).await.err());
    }
    assert_eq!(refused, []);
}

async fn predicates_are_pure_and_bounded() {
    let sandbox = sandbox();
    let facts = json!({ "a": { "n": 1 } });
    for source in
        ["({ a }) => a.n", "function (f) { f.a.n = 5; return f.a.n }", "validWhile(f) { return f.a.n } // end"]
    {
        assert_eq!(sandbox.check_predicate(source).await, Ok(()));
        assert_eq!(sandbox.predicate(source, &facts).await, Ok(json!(1)));
    }
    for source in ["async () => true", "async m() {}", "1", "() => outer", "() => pi.read('a')", "(("] {
        assert_eq!(sandbox.check_predicate(source).await.unwrap_err().kind, ErrorKind::Invalid, "{source}");
    }
    for (source, cause) in [
        ("() => Promise.resolve(true)", "synchronous"),
        ("() => { for (;;) try { for (;;) {} } catch {} }", "timed out after 100 ms"),
        ("() => { throw new Error('boom') }", "boom"),
    ] {
        let error = sandbox.predicate(source, &facts).await.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}
