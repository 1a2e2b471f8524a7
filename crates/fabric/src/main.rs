//! The `fabric` command, and the helper processes that share its executable.

mod commands;
mod dashboard;
mod embedded;
mod mcp;
mod pi;
mod shell;

use std::process::ExitCode;

use fabric_runners::{REAPER_SUBCOMMAND, transport};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// macOS refuses a soft limit on descriptors above this, whatever the hard one is.
const PORTABLE_MAX_FILES: u64 = 24_576;

/// Programs and model requests are mostly small JSON values, on which the system's allocator spends a third of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let rest = || std::env::args().skip(2).collect();
    match std::env::args_os().nth(1).as_ref().and_then(|first| first.to_str()) {
        Some(fabric_guest::SUBCOMMAND) => fabric_guest::serve(),
        Some(REAPER_SUBCOMMAND) => fabric_runners::reap(rest()),
        Some(transport::PANE_SUBCOMMAND) => transport::view(rest()),
        Some(mcp::HOOK_SUBCOMMAND) => return mcp::hook(),
        Some(fabric_host::RESIDENT_SUBCOMMAND) => close_inherited_files(),
        _ => {}
    }
    let cli = commands::Cli::read();
    allow_many_files();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("the runtime starts");
    let status = runtime.block_on(cli.execute());
    // A read of standard input may still be blocking one of the runtime's threads.
    runtime.shutdown_background();
    ExitCode::from(status)
}

/// What outlives a command must not hold the locks and pipes of that command's caller.
fn close_inherited_files() {
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: nothing in this process owns a descriptor yet.
    open.into_iter().filter(|file| *file > 2).for_each(|file| _ = unsafe { libc::close(file) });
}

/// A thousand agents need more descriptors than the usual soft limit of 1,024.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(PORTABLE_MAX_FILES);
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
