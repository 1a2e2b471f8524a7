use fabric_api::ErrorKind;
use fabric_guest::Program;
use serde_json::json;

use crate::host::{assert_errors, assert_values, program, run, sandbox, watch};

crate::tests![
    typescript_runs_in_fresh_globals,
    web_globals_work,
    returned_values_lose_nothing_silently,
    errors_point_into_the_typescript,
    loose_ends_are_waited_for_or_reported,
    printing_is_readable_and_bounded,
    strings_are_read_through_pi,
    memory_is_limited,
    the_clock_and_chance_replay,
];

async fn typescript_runs_in_fresh_globals() {
    assert_values(&[
        (
            "enum Side { Left = 1, Right } class Box<T> { constructor(private readonly item: T) {} get() { return this.item } }
             return [Side.Right, new Box<string>('b').get()!, { x: 1 } satisfies object];",
            r#"[2, "b", { "x": 1 }]"#,
        ),
        ("\u{feff}#!/usr/bin/env -S fabric run\r\nconst n: number = 1;\r\nreturn `${n}\r\n\0`;\r\n", r#""1\n\u0000""#),
        ("globalThis.left = Array.prototype.left = 1; pi.read = 2; return null", "null"),
        ("return [typeof left, typeof [].left, typeof pi.read]", r#"["undefined", "undefined", "function"]"#),
        ("return ['process', 'require', 'fetch', 'std', 'os'].filter((name) => name in globalThis)", "[]"),
        (
            "const order = []; clearTimeout(setTimeout(() => order.push('never')));
             setTimeout((word) => order.push(word), 0, 'timer'); queueMicrotask(() => order.push('micro'));
             await new Promise((done) => { const id = setInterval(() => order.push('tick') > 3 && done(clearInterval(id)), 1) });
             setInterval(() => {}, 1); return order",
            r#"["micro", "timer", "tick", "tick"]"#,
        ),
        ("const down = (n) => n ? down(n - 1) + 1 : 0; return down(5000)", "5000"),
    ])
    .await;
    assert_eq!(run("1").await.outcome, Ok(None));
}

async fn web_globals_work() {
    assert_values(&[
        ("return [btoa('hi'), atob('aGk=')]", r#"["aGk=", "hi"]"#),
        (
            "const bytes = new TextEncoder().encode('\\uFEFFé€'), decoder = new TextDecoder();
             return [bytes.length, decoder.decode(bytes.subarray(0, 6), { stream: true }), decoder.decode(bytes.subarray(6)), decoder.decode()]",
            r#"[8, "é", "€", ""]"#,
        ),
        (
            "const url = new URL('../b?x=1&x=2#h', 'https://u@Example.test:443/a/c/'); url.searchParams.set('x', 'a b'); url.port = '81';
             const before = url.href; url.search = '?y=3';
             return [before, url.origin, [...url.searchParams], URL.canParse('no'), `${new URLSearchParams({ q: '&' })}`]",
            r#"["https://u@example.test:81/a/b?x=a+b#h", "https://example.test:81", [["y", "3"]], false, "q=%26"]"#,
        ),
        (
            "const a: any = { map: new Map([[1, [new Date(0)]]]), bytes: new Uint8Array([7]) }; a.self = a;
             const b = structuredClone(a); a.bytes[0] = 0; a.map.clear(); return [b.self === b, b.map.get(1), b.bytes[0]]",
            r#"[true, ["1970-01-01T00:00:00.000Z"], 7]"#,
        ),
    ])
    .await;
}

async fn returned_values_lose_nothing_silently() {
    assert_values(&[
        (
            "return [new Map([['a', new Set([1])]]), new Map([[1, 2]]), new Map([[1, 2]]).keys()]",
            r#"[{ "a": [1] }, [[1, 2]], [1]]"#,
        ),
        ("return [2n, 2n ** 64n, /a/g, new Uint8Array(1), NaN]", r#"[2, "18446744073709551616", "/a/g", [0], null]"#),
        (
            "return pi.read('absent').catch((error) => error)",
            r#"{ "name": "Error", "message": "no file absent", "code": "not_found" }"#,
        ),
        ("return ['😀'.slice(0, 1), await pi.read('😀'.slice(1))]", r#"["\ufffd", "\ufffd"]"#),
        ("return '😀'.slice(0, 1)", r#""\ufffd""#),
        ("let deep = []; for (let i = 1; i < 100; i++) deep = [deep]; return (await pi.read(deep[0])).length", "1"),
    ])
    .await;
    assert_errors(&[
        ("const map = new Map(); map.set('self', map); return map", "cannot return this value*circular"),
        ("return { text: pi.read('a') }", "cannot return this value*await"),
        ("return () => 1", "cannot return this value*function"),
        ("let deep = []; for (let i = 0; i < 200; i++) deep = [deep]; return deep", "nested more than 100"),
        ("let deep = []; for (let i = 0; i < 200; i++) deep = [deep];\nawait pi.read(deep)", "pi.read*nested*line 2"),
    ])
    .await;
}

async fn errors_point_into_the_typescript() {
    assert_errors(&[
        ("interface A {\n  a: 1;\n}\n\nthrow new Error('bad' + 'luck');", "badluck\n  at line 5: throw new Error("),
        ("\n\nconst f = (a: any) =>\n  a.b.c;\n\nf({});", "TypeError*line 4: a.b.c;"),
        (
            "type T = 1;\n\nawait Promise.all([\n  pi.read('éééééééééééééééééééé'),\n  pi.read('absent'),\n]);",
            "no file absent*line 5",
        ),
        ("\nawait agent('t', { label: 'doomed' });", "agent \"doomed\" failed: no thanks*line 2"),
        ("\n\nJSON.parse('{');", "SyntaxError*line 3"),
        (
            "\nsetTimeout(() => { throw new RangeError('late') }); await new Promise(() => {})",
            "RangeError: late*line 2",
        ),
        ("throw { reason: 1 }", "the program threw { reason: 1 }"),
        (
            "class Mine extends Error {}\n\nthrow new Mine('a', { cause: new Error('b') })",
            "a*caused by Error: b*line 3",
        ),
        ("const f = () => f(); f()", "call stack"),
    ])
    .await;
    assert_eq!(run("await pi.read('absent')").await.outcome.unwrap_err().kind, ErrorKind::NotFound);
    assert_values(&[(
        "type T = 1;\n\n\nreturn pi.read('absent').catch((e) => e.stack.match(/program.ts:(\\d+)/)[1])",
        r#""4""#,
    )])
    .await;
}

async fn loose_ends_are_waited_for_or_reported() {
    let seen = run("pi.read('first').then(() => pi.read('second')); return 1").await;
    assert_eq!((seen.outcome, seen.calls.len()), (Ok(Some(json!(1))), 2));
    assert_values(&[("const late = pi.read('absent'); await pi.read('a'); return late.catch(() => 1)", "1")]).await;
    assert_errors(&[
        ("await new Promise(() => {})", "can never settle"),
        ("\npi.read('absent'); return 1", "no file absent*line 2"),
        ("await new Promise(async (done) => done(await pi.read('absent')))", "no file absent"),
        ("await Promise.all(Array.from({ length: 10001 }, () => pi.ls()))", "10000 calls are in flight"),
    ])
    .await;
}

async fn printing_is_readable_and_bounded() {
    let seen = run(
        "const a: any = { n: [1n, 's'], m: new Map([[1, new Set()]]) }; a.a = a;
        print('is', a); console.error(new TypeError('bad')); console.log('%s of %d', 1, 2, 3); log(await pi.bash('x'))",
    )
    .await;
    let object = r#"is { n: [ 1n, "s" ], m: Map { 1 => Set [] }, a: [Circular] }"#;
    assert_eq!(seen.printed, [object, "TypeError: bad", "1 of 2 3", r#"{ ok: true, output: "out", details: null }"#]);

    let flood = run("for (let i = 0; i < 20; i++) print('x'.repeat(1 << 20)); return 1").await;
    assert_eq!((flood.outcome, flood.printed.len()), (Ok(Some(json!(1))), 16));
    assert!(flood.printed[15].ends_with("left out]"));
}

async fn strings_are_read_through_pi() {
    let code = "try { π.absent } catch (error) { return [π, 'absent' in π, error.message.includes('π.absent')] }";
    let seen =
        watch(&sandbox(), Program { strings: [("body".into(), "`${a}`\0".into())].into(), ..program(code) }).await;
    assert_eq!(seen.outcome, Ok(Some(json!([{ "body": "`${a}`\0" }, false, true]))));
}

async fn memory_is_limited() {
    let sandbox = sandbox();
    let limited = async |code| watch(&sandbox, Program { memory_limit: 16 << 20, ..program(code) }).await.outcome;
    for code in [
        "return new Uint8Array(40 << 20).length",
        "let list = null; for (;;) list = { list }",
        "const all = []; for (;;) { all.push('x'.repeat(999) + all.length); await null }",
    ] {
        let error = limited(code).await.unwrap_err();
        assert!(error.message.contains("out of memory: the limit is 16 MiB"), "{code}: {error}");
    }
    let cycles =
        "for (let i = 0; i < 300; i++) { const a: any = { bytes: new Uint8Array(1 << 20) }; a.a = a } return 1";
    assert_eq!(limited(cycles).await, Ok(Some(json!(1))));
}

async fn the_clock_and_chance_replay() {
    let sandbox = sandbox();
    let code = "class Stamp extends Date {} const early = Date.now(); await new Promise((done) => setTimeout(done, 3));
        return [early, +new Date(), +new Stamp(), +new Date(7), new Date(0) instanceof Date, Math.random()]";
    let with = async |seed, clock| watch(&sandbox, Program { seed, clock: Some(clock), ..program(code) }).await;
    let first = with(1, Vec::new()).await;
    assert_eq!(first.clock.iter().map(|reading| reading.count).sum::<u64>(), 3);
    let again = with(1, first.clock.clone()).await;
    assert_eq!((&again.outcome, again.clock.len()), (&first.outcome, 0));

    let (first_value, partial) = (first.outcome.unwrap().unwrap(), with(2, first.clock[..1].to_vec()).await);
    let value = partial.outcome.unwrap().unwrap();
    assert_eq!((&value[0], &value[1], &value[3]), (&first_value[0], &json!(partial.clock[0].at), &json!(7)));
    assert_ne!(value[5], first_value[5]);
}
