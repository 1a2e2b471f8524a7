//! A QuickJS runtime with its limits, the prelude's modules, and exceptions turned into errors.

use std::rc::Rc;
use std::sync::OnceLock;

use fabric_api::{Error, ErrorKind, Result, error, text};
use rquickjs::context::EvalOptions;
use rquickjs::module::WriteOptions;
use rquickjs::{Context, Ctx, Exception, Filter, Function, Module, Object, Runtime, Value};

use super::check::Globals;
use super::json;
use super::link::Json;
use super::memory::{Meter, Metered};
use super::source_map::{Compiled, SCRIPT_NAME};
use crate::limits::MIB;

const JS_STACK_BYTES: usize = 8 * MIB;
const MAX_ERROR_CHARS: usize = MIB;

macro_rules! modules {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../prelude/", $name, ".js")), OnceLock::new())),+]
    };
}

/// Each module's name, source and, after its first use in this process, bytecode.
static PRELUDE: [(&str, &str, OnceLock<Vec<u8>>); 9] =
    modules!("core", "api", "encode", "inspect", "workflow", "clone", "text", "url", "predicate");

pub struct Engine {
    pub context: Context,
    meter: Rc<Meter>,
}

impl Engine {
    pub fn new() -> rquickjs::Result<Self> {
        let meter = Meter::unlimited();
        let runtime = Runtime::new_with_alloc(Metered(meter.clone()))?;
        runtime.set_max_stack_size(JS_STACK_BYTES);
        Ok(Self { context: Context::full(&runtime)?, meter })
    }

    /// Call it outside of `Context::with`.
    pub fn limit_memory(&self, bytes: usize) {
        self.meter.limit.set(bytes);
        // Counting references frees all but cycles, so most programs never need to pay for a collection.
        self.context.runtime().set_gc_threshold((bytes / 4).min(32 * MIB));
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.meter.exceeded.get()
    }

    /// Says what went wrong, and where. It lifts the memory limit, so the engine must run nothing more.
    pub fn explain(&self, ctx: &Ctx, compiled: &Compiled, fault: rquickjs::Error) -> Error {
        let limit = self.meter.limit.replace(usize::MAX);
        let thrown = ctx.catch();
        let field = |key| thrown.as_object().and_then(|error| error.get::<_, String>(key).ok()).unwrap_or_default();
        let lacked_memory = !thrown.is_object() && !thrown.is_string() || field("message").contains("out of memory");
        let message = if self.ran_out_of_memory() && lacked_memory {
            let limit = limit as f64 / MIB as f64;
            format!("out of memory: the limit is {limit:.0} MiB; hold less at once, or raise executor.memoryLimitBytes")
        } else if fault.is_exception() {
            describe(ctx, &thrown).unwrap_or_else(|_| "a value was thrown that cannot be shown".into())
        } else {
            fault.to_string()
        };
        let kind = serde_json::from_value(field("code").into()).unwrap_or(ErrorKind::Failed);
        let stack = field("stack");
        Error::new(kind, compiled.locate(&text::clip(&message, MAX_ERROR_CHARS), below_constructor(&thrown, &stack)))
    }

    /// Makes a function of the compiled body. QuickJS finds a few syntax errors that oxc lets pass.
    pub fn function<'js>(&self, ctx: &Ctx<'js>, compiled: &Compiled, keyword: &str) -> Result<Function<'js>> {
        let mut options = EvalOptions::default();
        options.strict = false;
        options.filename = Some(SCRIPT_NAME.into());
        ctx.eval_with_options(compiled.script(keyword), options)
            .map_err(|fault| error!(Invalid, "{}", self.explain(ctx, compiled, fault)))
    }
}

/// The stack of an error of the program's own class starts in that class, which is not where it was thrown.
fn below_constructor<'a>(thrown: &Value, stack: &'a str) -> &'a str {
    let class = || thrown.as_object()?.get::<_, Object>("constructor").ok()?.get::<_, String>("name").ok();
    let below = class().and_then(|class| stack.split_once(&format!("at {class} ("))?.1.split_once('\n'));
    below.map_or(stack, |(_, callers)| callers)
}

fn describe<'js>(ctx: &Ctx<'js>, thrown: &Value<'js>) -> rquickjs::Result<String> {
    load(ctx.clone(), "inspect".into())?.get::<_, Function>("describeThrown")?.call((thrown,))
}

/// Evaluates a module of the prelude and gives its exports.
pub fn load(ctx: Ctx<'_>, name: String) -> rquickjs::Result<Object<'_>> {
    let Some((_, source, bytecode)) = PRELUDE.iter().find(|(known, ..)| *known == name) else {
        return Err(Exception::throw_reference(&ctx, &name));
    };
    let module = if let Some(bytecode) = bytecode.get() {
        // SAFETY: this process wrote the bytecode, and keeps it for good.
        unsafe { Module::load(ctx, bytecode)? }
    } else {
        let module = Module::declare(ctx, format!("fabric:{name}"), *source)?;
        _ = bytecode.set(module.write(WriteOptions { strip_source: true, ..WriteOptions::default() })?);
        module
    };
    let (module, evaluated) = module.eval()?;
    evaluated.result::<()>().transpose()?;
    module.namespace()
}

/// The JSON of a returned value, or `None` for `undefined`.
pub fn encode_returned<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Option<Json>> {
    if value.is_undefined() {
        return Ok(None);
    }
    const WHAT: &str = "cannot return this value";
    let text = if value.is_string() || value.is_number() {
        ctx.json_stringify(value)?.map(|text| text.to_string()).transpose()?.unwrap_or_default()
    } else {
        load(ctx.clone(), "encode".into())?.get::<_, Function>("encode")?.call((value, WHAT))?
    };
    json::admit(text).map(Some).map_err(|cause| Exception::throw_message(ctx, &format!("{WHAT}: {cause}")))
}

impl Globals for Object<'_> {
    fn has(&self, name: &str) -> bool {
        self.contains_key(name).unwrap_or(false)
    }

    fn names(&self) -> Vec<String> {
        self.own_keys(Filter::new().string()).flatten().collect()
    }
}
