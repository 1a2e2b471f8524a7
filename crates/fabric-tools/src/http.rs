//! The HTTP client that MCP servers and model providers share.

use std::sync::OnceLock;
use std::time::Duration;

use fabric_api::{Result, error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The process's one client, built on first use. Clones share its connections.
pub fn http_client() -> Result<reqwest::Client> {
    static CLIENT: OnceLock<Result<reqwest::Client>> = OnceLock::new();
    let build = || {
        // Fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds without CMake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).build();
        client.map_err(|cause| error!(Failed, "cannot set up HTTP: {cause:?}"))
    };
    CLIENT.get_or_init(build).clone()
}
