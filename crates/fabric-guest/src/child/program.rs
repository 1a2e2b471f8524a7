//! One program from its check to its end: the functions that the prelude builds on, and the event loop.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use fabric_api::actions::{agents, mesh, workflow};
use fabric_api::{Action, Result, text};
use rquickjs::promise::PromiseState;
use rquickjs::{Ctx, Exception, Function, Object, Persistent, Promise, Value};

use super::clock::{Clock, Random};
use super::compile::compile;
use super::engine::{self, Engine};
use super::link::{Json, Link};
use super::source_map::Compiled;
use super::timers::Timers;
use super::{json, surface, web};
use crate::limits::{CALLS_IN_FLIGHT, DEFAULT_MEMORY, MIB, PRINTED_BYTES, REPORTED_TICKS};
use crate::vigil::Vigil;
use crate::wire::{FromGuest, Program, ToGuest};

/// Calls that do no work, and may never end. They are what loses a race with a timer.
const WAITS: [&str; 3] = [agents::Wait::NAME, mesh::Wait::NAME, workflow::Ask::NAME];

struct State {
    link: Link,
    compiled: Rc<Compiled>,
    clock: Clock,
    random: Random,
    timers: Timers,
    in_flight: usize,
    /// The calls in flight that are among [`WAITS`].
    waits: HashSet<u32>,
    printed: usize,
    /// What `core.js` gives the event loop.
    hooks: Option<Persistent<Object<'static>>>,
}

impl State {
    /// Sends a call, or says why not.
    fn call(&mut self, id: u32, reference: String, arguments: String) -> Result<(), String> {
        if self.in_flight >= CALLS_IN_FLIGHT {
            return Err(format!("{CALLS_IN_FLIGHT} calls are in flight already; give `parallel` a concurrency"));
        }
        let arguments = json::admit(arguments).map_err(|cause| format!("cannot send this argument: {cause}"))?;
        self.report_clock();
        self.waits.extend(WAITS.contains(&&*reference).then_some(id));
        self.link.send(&FromGuest::Call { id, reference, arguments });
        self.in_flight += 1;
        Ok(())
    }

    fn only_waits(&self) -> bool {
        self.in_flight == self.waits.len()
    }

    fn set_timer(&mut self, id: u32, delay_ms: f64) {
        if let Some(tick) = self.timers.set(id, delay_ms as u32) {
            self.link.send(&FromGuest::AwaitsTick { id, tick });
        }
    }

    fn print(&mut self, mut line: String) {
        let Some(room) = PRINTED_BYTES.checked_sub(self.printed) else { return };
        self.printed += line.len() + 1;
        if self.printed > PRINTED_BYTES {
            line.truncate(line.floor_char_boundary(room));
            line += &format!("\n[{} MiB were printed, so the rest is left out]", PRINTED_BYTES / MIB);
        }
        self.link.send(&FromGuest::Print(line));
    }

    fn report_clock(&mut self) {
        if !self.clock.unreported.is_empty() {
            self.link.send(&FromGuest::Clock(std::mem::take(&mut self.clock.unreported)));
        }
    }
}

/// A fresh runtime with the prelude in it, ready for one program.
pub struct Stage {
    state: Rc<RefCell<State>>,
    engine: Engine,
}

impl Stage {
    pub fn new(link: &Link) -> rquickjs::Result<Self> {
        let state = Rc::new(RefCell::new(State {
            link: link.clone(),
            compiled: Rc::default(),
            clock: Clock::default(),
            random: Random::default(),
            timers: Timers::default(),
            in_flight: 0,
            waits: HashSet::new(),
            printed: 0,
            hooks: None,
        }));
        let engine = Engine::new()?;
        engine.context.with(|ctx| {
            let install: Function = engine::load(ctx.clone(), "core".into())?.get("install")?;
            let hooks: Object = install.call((natives(&ctx, &state)?,))?;
            state.borrow_mut().hooks = Some(Persistent::save(&ctx, hooks));
            rquickjs::Result::Ok(())
        })?;
        let tracked = state.clone();
        engine.context.runtime().set_host_promise_rejection_tracker(Some(Box::new(
            move |ctx, promise, reason, is_handled| {
                // It fails only for want of memory, which is reported by itself.
                _ = hook(&ctx, &tracked, "track").and_then(|track| track.call::<_, ()>((promise, reason, is_handled)));
            },
        )));
        Ok(Self { state, engine })
    }

    pub fn check(&self, code: &str) -> Result<()> {
        self.engine.context.with(|ctx| self.prepare(&ctx, code).map(drop))
    }

    pub fn run(&self, program: Program) -> Result<Option<Json>> {
        let context = &self.engine.context;
        let main = context.with(|ctx| self.prepare(&ctx, &program.code).map(|main| Persistent::save(&ctx, main)))?;
        self.engine.limit_memory(if program.memory_limit == 0 { DEFAULT_MEMORY } else { program.memory_limit });
        self.state.borrow().link.send(&FromGuest::Started);
        let outcome = context.with(|ctx| {
            let compiled = self.state.borrow().compiled.clone();
            let outcome = main.restore(&ctx).and_then(|main| self.perform(&ctx, &main, program));
            outcome.map_err(|fault| self.engine.explain(&ctx, &compiled, fault))
        });
        self.state.borrow_mut().report_clock();
        outcome
    }

    fn prepare<'js>(&self, ctx: &Ctx<'js>, code: &str) -> Result<Function<'js>> {
        let compiled = Rc::new(compile(code, &ctx.globals())?);
        self.state.borrow_mut().compiled = compiled.clone();
        self.engine.function(ctx, &compiled, "async function")
    }

    fn perform<'js>(&self, ctx: &Ctx<'js>, main: &Function<'js>, program: Program) -> rquickjs::Result<Option<Json>> {
        let hook = |name| hook(ctx, &self.state, name);
        let records_clock = program.clock.is_some();
        self.state.borrow_mut().clock.to_replay = program.clock.unwrap_or_default().into();
        self.state.borrow_mut().random = Random(program.seed);
        self.state.borrow_mut().timers.recorded = program.ticks.into_iter().collect();
        let mut ticks_to_report = if records_clock { REPORTED_TICKS } else { 0 };
        let strings = ctx.json_parse(serde_json::json!(program.strings).to_string())?;
        let token_budget = program.token_budget.map_or(f64::INFINITY, |tokens| tokens as f64);
        hook("begin")?.call::<_, ()>((strings, token_budget, records_clock))?;

        let main: Promise = main.call(())?;
        let (resolve, reject, fire) = (hook("resolve")?, hook("reject")?, hook("fire")?);
        let (link, mut vigil) = (self.state.borrow().link.clone(), Vigil::default());
        let run_jobs = || {
            ctx.drain_jobs().map_err(|job| job.into_value(ctx).map_or_else(|fault| fault, |thrown| ctx.throw(thrown)))
        };
        run_jobs()?;
        while main.state() != PromiseState::Rejected {
            // Once the program has returned, its work is waited for, but its timers and waits are not.
            let is_running = || main.state() == PromiseState::Pending;
            let next_timer = self.state.borrow().timers.next_due().filter(|_| is_running());
            let message = match next_timer {
                Some(due) => link.receive_until(due),
                None if !is_running() && self.state.borrow().only_waits() => break,
                None if self.state.borrow().in_flight == 1 => Some(link.receive_reply(&mut vigil)),
                None if self.state.borrow().in_flight > 1 => Some(link.receive_at_leisure()),
                None if self.state.borrow().timers.holds_any() && is_running() => Some(link.receive()),
                None => break,
            };
            if let Some(ToGuest::Ping) = message {
                link.send(&FromGuest::Idle);
            } else if let Some(ToGuest::Reply { id, result: Ok(fires) }) = &message
                && self.state.borrow_mut().timers.release(*id, fires.get() != "true")
            {
                if fires.get() == "true" && is_running() {
                    fire.call::<_, ()>((*id,))?;
                    run_jobs()?;
                }
            } else if let Some(ToGuest::Reply { id, result }) = message {
                let was_in_flight: bool = match result {
                    Ok(json) => resolve.call((id, ctx.json_parse(json.get())?))?,
                    Err(error) => reject.call((id, error.message, text::word(&error.kind)))?,
                };
                self.state.borrow_mut().in_flight -= usize::from(was_in_flight);
                self.state.borrow_mut().waits.remove(&id);
                run_jobs()?;
            }
            let due = self.state.borrow_mut().timers.pop_due();
            if let Some((id, tick)) = due.filter(|_| is_running()) {
                if ticks_to_report > 0 {
                    ticks_to_report -= 1;
                    link.send(&FromGuest::Fired(tick));
                }
                fire.call::<_, ()>((id,))?;
                run_jobs()?;
            }
        }

        let returned = main.result::<Value>().transpose()?;
        hook("throwUnhandled")?.call::<_, ()>(())?;
        match returned {
            Some(value) => engine::encode_returned(ctx, value),
            // Without memory, QuickJS can lose the job that would have woken the program.
            None if self.engine.ran_out_of_memory() => Err(rquickjs::Error::Allocation),
            None => Err(Exception::throw_message(
                ctx,
                "the program awaits a promise that can never settle: no call or timer is left to wake it",
            )),
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // A JavaScript value must not outlive its runtime.
        self.state.borrow_mut().hooks = None;
    }
}

fn hook<'js>(ctx: &Ctx<'js>, state: &RefCell<State>, name: &str) -> rquickjs::Result<Function<'js>> {
    let hooks = state.borrow().hooks.clone().ok_or(rquickjs::Error::Unknown)?;
    hooks.restore(ctx)?.get(name)
}

/// The `Native` type of `core.js`.
fn natives<'js>(ctx: &Ctx<'js>, state: &Rc<RefCell<State>>) -> rquickjs::Result<Object<'js>> {
    let native = Object::new(ctx.clone())?;
    macro_rules! define {
        ($name:literal, |$state:ident $(, $argument:ident: $type:ty)*| $body:expr) => {
            let shared = state.clone();
            let function = move |$($argument: $type),*| {
                let $state = &mut *shared.borrow_mut();
                $body
            };
            native.set($name, Function::new(ctx.clone(), function)?)?;
        };
    }
    define!("call", |state, id: u32, reference: String, arguments: String| state.call(id, reference, arguments).err());
    define!("print", |state, line: String| state.print(line));
    define!("now", |state| state.clock.read() as f64);
    define!("random", |state| state.random.draw());
    define!("setTimer", |state, id: u32, delay: f64| state.set_timer(id, delay));
    define!("clearTimer", |state, id: u32| _ = state.timers.clear(id));
    define!("translateStack", |state, stack: String| state.compiled.translate_stack(&stack));
    native.set("namespaces", surface::namespaces().collect::<Vec<_>>())?;
    native.set("members", Function::new(ctx.clone(), |namespace: String| surface::members(&namespace))?)?;
    native.set("load", Function::new(ctx.clone(), engine::load)?)?;
    native.set("web", Function::new(ctx.clone(), web::natives)?)?;
    Ok(native)
}
