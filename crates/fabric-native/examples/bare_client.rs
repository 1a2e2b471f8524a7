//! The benchmark's floor for native agents: `bare_client URL COUNT BODY...` holds COUNT conversations at once.
//! Each posts the bodies in turn, and reads the replies without parsing them.

use std::error::Error;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: &[String] = std::env::args().skip(1).collect::<Vec<_>>().leak();
    let [url, count, bodies @ ..] = arguments else { return Err("usage: bare_client URL COUNT BODY...".into()) };
    #[expect(deprecated, reason = "reqwest wants a provider, though nothing here uses TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().tls_certs_only([]).build()?;
    let mut conversations = tokio::task::JoinSet::new();
    for _ in 0..count.parse::<usize>()? {
        let client = client.clone();
        conversations.spawn(async move {
            for body in bodies {
                client.post(url).body(body.as_str()).send().await?.error_for_status()?.bytes().await?;
            }
            reqwest::Result::Ok(())
        });
    }
    Ok(conversations.join_all().await.into_iter().collect::<reqwest::Result<()>>()?)
}
