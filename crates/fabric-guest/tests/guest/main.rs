//! Programs in real guest processes, under a scripted host. Arguments filter the tests by name.

mod check;
mod host;
mod language;
#[cfg(target_os = "linux")]
mod processes;
mod workflows;

use std::process::ExitCode;

/// Defines a module's `TESTS`.
macro_rules! tests {
    ($($test:ident),+ $(,)?) => {
        pub const TESTS: &[(&str, fn())] = &[$((stringify!($test), || $crate::block_on($test()))),+];
    };
}
use tests;

fn block_on(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(std::time::Duration::from_secs(120), test).await }).unwrap();
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    match arguments.first().map(String::as_str) {
        Some(fabric_guest::SUBCOMMAND) => fabric_guest::serve(),
        #[cfg(target_os = "linux")]
        Some(role) if role.starts_with("__") => processes::play(role, &arguments[1..]),
        _ => {}
    }
    let mut status = ExitCode::SUCCESS;
    let suites = [
        check::TESTS,
        language::TESTS,
        workflows::TESTS,
        #[cfg(target_os = "linux")]
        processes::TESTS,
    ];
    for (name, test) in suites.concat() {
        if arguments.is_empty() || arguments.iter().any(|filter| name.contains(filter)) {
            let passed = std::panic::catch_unwind(test).is_ok();
            println!("test {name} ... {}", if passed { "ok" } else { "FAILED" });
            status = if passed { status } else { ExitCode::FAILURE };
        }
    }
    status
}
