//! The guest process: one thread works for the host, and one waits for the host to die.

mod check;
mod clock;
mod compile;
mod engine;
mod json;
mod link;
mod memory;
mod platform;
mod predicate;
mod program;
#[cfg(target_os = "linux")]
mod remainder;
mod source_map;
mod surface;
mod timers;
mod web;

use std::io;

use self::link::Link;
use self::program::Stage;
use crate::limits::MIB;
use crate::wire::ToGuest;

/// QuickJS keeps to a part of it. The parser has no limit, and overflows it on hostile input.
const STACK_BYTES: usize = 32 * MIB;

/// Turns this process into a guest. Call it before starting any thread.
pub fn serve() -> ! {
    platform::prepare();
    let files_denied = platform::deny_files();
    let work = move || {
        if let Err(fault) = platform::deny_system_calls()
            && !files_denied
        {
            eprintln!("cannot confine the sandbox, as this system offers neither Landlock nor seccomp: {fault}");
            platform::exit(1);
        }
        // The panic's message is on standard error, where the host looks for the cause.
        _ = std::panic::catch_unwind(work_for_host);
        platform::exit(1)
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).expect("a thread for programs");
    _ = rustix::io::retry_on_intr(|| rustix::io::read(io::stderr(), &mut [0]));
    platform::exit(0)
}

fn work_for_host() {
    let link = Link::open();
    loop {
        // Made while idle, and used for one program only.
        let stage = Stage::new(&link).expect("the prelude loads");
        let program = loop {
            match link.receive_at_leisure() {
                ToGuest::Run(program) => break program,
                ToGuest::Check(code) => link.finish(stage.check(&code).map(|()| None)),
                ToGuest::Predicate { source, facts } => link.finish(predicate::evaluate(&source, facts)),
                // Meant for a program that has failed since.
                ToGuest::Reply { .. } | ToGuest::Ping => {}
            }
        };
        link.finish(stage.run(program));
        link.give_way();
    }
}
