//! The benchmark's floor for programs: `bare_quickjs SCRIPT...` evaluates each in a new context, with no limits.
//! Each must give JSON text, which is printed as a line `[milliseconds, value]`.

use std::time::Instant;

use rquickjs::{Context, Runtime};

/// The guest's allocator, which is faster than those of QuickJS and rquickjs.
#[path = "../src/child/memory.rs"]
mod memory;

fn main() -> rquickjs::Result<()> {
    for script in std::env::args().skip(1) {
        let runtime = Runtime::new_with_alloc(memory::Metered(memory::Meter::unlimited()))?;
        runtime.set_gc_threshold(usize::MAX);
        let (context, began) = (Context::full(&runtime)?, Instant::now());
        let json: String = context.with(|ctx| ctx.eval(script))?;
        println!("[{}, {json}]", began.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}
