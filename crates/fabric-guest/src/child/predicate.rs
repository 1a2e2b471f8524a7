//! Stored predicates, such as an actor's `validWhile`. They run with no prelude, so they can reach nothing.

use std::time::Instant;

use fabric_api::{Result, bail, error};
use oxc::allocator::Allocator;
use oxc::parser::Parser;
use oxc::span::SourceType;
use rquickjs::{Function, Value};

use super::compile::compile;
use super::engine::{self, Engine};
use super::link::Json;
use super::source_map::Compiled;
use crate::limits::{DEFAULT_MEMORY, PREDICATE_TIME};

/// Checks `source`, and calls it if there are `facts`.
pub fn evaluate(source: &str, facts: Option<String>) -> Result<Option<Json>> {
    let engine = Engine::new().expect("a runtime without a memory limit starts");
    let expression = if is_method(source) { format!("Object.values({{ {source}\n}})[0]") } else { source.into() };
    let compiled = engine.context.with(|ctx| compile(&format!("return ({expression}\n)"), &ctx.globals()))?;
    engine.limit_memory(DEFAULT_MEMORY);
    let deadline = Instant::now() + PREDICATE_TIME;
    engine.context.runtime().set_interrupt_handler(Some(Box::new(move || Instant::now() > deadline)));
    engine.context.with(|ctx| {
        let make = engine.function(&ctx, &compiled, "function")?;
        let is_check = facts.is_none();
        let call = || {
            let apply: Function = engine::load(ctx.clone(), "predicate".into())?.get("apply")?;
            engine::encode_returned(&ctx, apply.call((make.call::<_, Value>(())?, facts))?)
        };
        call().or_else(|fault| {
            if Instant::now() > deadline {
                bail!(Timeout, "timed out after {} ms", PREDICATE_TIME.as_millis());
            }
            let cause = engine.explain(&ctx, &Compiled::default(), fault);
            Err(if is_check { error!(Invalid, "{cause}") } else { cause })
        })
    })
}

/// The source of a method, such as `validWhile(facts) {}`, is no expression by itself.
fn is_method(source: &str) -> bool {
    let parses = |code: &str| Parser::new(&Allocator::default(), code, SourceType::ts()).parse().diagnostics.is_empty();
    !parses(&format!("({source}\n)")) && parses(&format!("({{ {source}\n}})"))
}
