//! When freed memory goes back to the system.

use std::time::Duration;

use fabric_guest::KEEP_MEMORY;
use tokio::sync::watch;

const MANY_RUNS: usize = 100;

/// The allocator gives memory back only while it is in use, so a host that falls idle would keep its peak.
pub(crate) async fn release_when_idle(mut changes: watch::Receiver<()>) {
    while changes.changed().await.is_ok() {
        tokio::time::sleep(KEEP_MEMORY).await;
        if changes.has_changed().is_ok_and(|is_busy| !is_busy) {
            mimalloc::collect(true);
        }
    }
}

/// With many runs, nothing is kept: their connections' buffers stay mostly untouched, so on fresh pages they take less.
pub(crate) fn adapt_to(live_runs: usize) {
    let kept = if live_runs < MANY_RUNS { KEEP_MEMORY } else { Duration::ZERO };
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, kept.as_millis() as _);
}
