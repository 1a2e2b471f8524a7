//! `sslmode` and `sslrootcert`, with the meanings that libpq gives them.

use std::path::PathBuf;
use std::sync::Arc;

use fabric_api::{Result, bail, error};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

pub struct Tls {
    /// The ways to connect, in the order to try them.
    pub attempts: &'static [SslMode],
    pub connector: MakeRustlsConnect,
}

impl Tls {
    pub fn new(mode: Option<&str>, root_file: Option<&str>) -> Result<Self> {
        let system = root_file == Some("system");
        let mode = mode.unwrap_or(if system { "verify-full" } else { "prefer" });
        let attempts: &[SslMode] = match mode {
            "verify-full" => &[SslMode::Require],
            _ if system => bail!(Invalid, "sslrootcert=system needs sslmode=verify-full"),
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Require],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            "require" | "verify-ca" => &[SslMode::Require],
            _ => bail!(Invalid, "sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        let default_file = || std::env::home_dir().unwrap_or_default().join(".postgresql/root.crt");
        let file = root_file.map_or_else(default_file, PathBuf::from);
        let trusted = if system {
            Some(rustls_native_certs::load_native_certs().certs)
        } else if mode.starts_with("verify") || mode != "disable" && file.exists() {
            Some(CertificateDer::pem_file_iter(&file).and_then(Iterator::collect).map_err(|error| {
                let fix = "set sslrootcert to a PEM file, or to system";
                error!(Invalid, "cannot read the root certificates in {}: {error}; {fix}", file.display())
            })?)
        } else {
            None
        };
        #[expect(deprecated, reason = "only for its lack of post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error!(Failed, "{error}"))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                trusted,
                roots,
                check_name: mode == "verify-full",
                algorithms,
            }))
            .with_no_client_auth();
        Ok(Self { attempts, connector: MakeRustlsConnect::new(config) })
    }
}

#[derive(Debug)]
struct Verifier {
    /// Without these, any certificate is accepted.
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trusted) = &self.trusted {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // A self-signed certificate is its own root, which a search for a chain would reject.
            if !trusted.contains(certificate) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.check_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
