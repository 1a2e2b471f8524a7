//! The HTTP client that MCP servers and model providers share.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fabric_api::{Result, error};
use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::redirect::{Action, Attempt, Policy};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

/// The process's one client that gives up on a server which sends no byte for `silence`. Clones share its connections.
pub fn http_client(silence: Duration) -> Result<reqwest::Client> {
    static CLIENTS: Mutex<BTreeMap<Duration, Result<reqwest::Client>>> = Mutex::new(BTreeMap::new());
    let new = || build(silence).map_err(|cause| error!(Failed, "cannot set up HTTP: {cause}"));
    CLIENTS.lock().entry(silence).or_insert_with(new).clone()
}

fn build(silence: Duration) -> Result<reqwest::Client, Box<dyn std::error::Error>> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds without CMake")]
    let provider = rustls::crypto::ring::default_provider();
    // For clients that libraries build themselves. Fails only if a provider is installed already.
    let _ = provider.clone().install_default();
    let provider = Arc::new(provider);
    let mut tls = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(LazyVerifier { provider, system: OnceLock::new() }))
        .with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let client = reqwest::Client::builder().tls_backend_preconfigured(tls).redirect(Policy::custom(redirect));
    Ok(client.connect_timeout(CONNECT_TIMEOUT).read_timeout(silence).build()?)
}

/// Follows only a redirect that keeps the request's body, and keeps the keys in its headers from other hosts.
fn redirect(attempt: Attempt) -> Action {
    let keeps_body = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_body && stays && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
}

/// The system's verifier, made at the first handshake: it reads every root certificate, which plain HTTP never needs.
#[derive(Debug)]
struct LazyVerifier {
    provider: Arc<CryptoProvider>,
    system: OnceLock<Result<Verifier, rustls::Error>>,
}

impl LazyVerifier {
    fn system(&self) -> Result<&Verifier, rustls::Error> {
        self.system.get_or_init(|| Verifier::new(self.provider.clone())).as_ref().map_err(Clone::clone)
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.system()?.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.system()?.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.system()?.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
