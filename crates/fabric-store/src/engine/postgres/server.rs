//! From a URL to a connection. No message from here repeats the URL, which may hold a password.

use std::future::poll_fn;
use std::time::Duration;

use fabric_api::{Result, bail, error};
use tokio::task::JoinHandle;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{AsyncMessage, Client, Config};

use super::fault::describe;
use super::tls::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FIX: &str = "check mesh.url or FABRIC_STORE_URL";

/// A host that stalls in a transaction loses it before the others tire of waiting for its lock, and one that
/// drops off the network loses its connections after ten seconds.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '10s'; SET lock_timeout = '20s';
    SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 10000; SET default_transaction_isolation = 'read committed'";

pub struct Server {
    config: Config,
    tls: Tls,
    /// Holds the namespace's tables.
    pub schema: String,
}

impl Server {
    pub fn new(url: &str, schema: String) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            bail!(Invalid, "the store's URL must look like postgres://user:password@host/database; {FIX}");
        }
        // Otherwise a part of the password would be taken for the host.
        if url.rsplit_once('@').is_some_and(|(before, _)| before.contains(['@', '?'])) {
            bail!(Invalid, "the store's URL is ambiguous; in a name or password, write @ as %40 and ? as %3F");
        }
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (tls, others): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        // In a URL, unlike a form, a plus sign is itself.
        let tls = tls.join("&").replace('+', "%2B");
        let option = |name| url::form_urlencoded::parse(tls.as_bytes()).find(|pair| pair.0 == name).map(|pair| pair.1);
        let mut tls = Tls::new(option("sslmode").as_deref(), option("sslrootcert").as_deref())?;
        let mut config: Config = format!("{address}?{}", others.join("&"))
            .parse()
            .map_err(|error| error!(Invalid, "the store's URL is wrong: {}; {FIX}", describe(&error)))?;
        if matches!(config.get_hosts(), [Host::Unix(_)]) {
            tls.attempts = &[SslMode::Disable];
        }
        if config.get_application_name().is_none() {
            config.application_name("fabric");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        config.keepalives_idle(Duration::from_secs(4)).keepalives_interval(Duration::from_secs(2));
        config.keepalives_retries(3).tcp_user_timeout(Duration::from_secs(10));
        Ok(Self { config, tls, schema })
    }

    /// Gives a client, and a task that passes on its notifications and ends with the connection.
    pub async fn connect(&self, notified: impl Fn(&str) + Send + 'static) -> Result<(Client, JoinHandle<()>)> {
        let connecting = async {
            let attempt = async |mode| self.config.clone().ssl_mode(mode).connect(self.tls.connector.clone()).await;
            let mut connected = attempt(self.tls.attempts[0]).await;
            if let (Err(_), Some(fallback)) = (&connected, self.tls.attempts.get(1)) {
                connected = attempt(*fallback).await.or(connected);
            }
            let (client, mut connection) = connected?;
            let task = tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                    if let AsyncMessage::Notification(notification) = message {
                        notified(notification.channel());
                    }
                }
            });
            client.batch_execute(&format!("SET search_path = {}; {SETTINGS}", self.schema)).await?;
            Ok((client, task))
        };
        // The library's limit is for each host, and covers only the socket, not a server that says nothing.
        let each = *self.config.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT);
        let cause = match tokio::time::timeout(each * self.config.get_hosts().len().max(1) as u32, connecting).await {
            Ok(Ok(connected)) => return Ok(connected),
            Ok(Err(error)) => describe(&error),
            Err(_) => "it does not answer".to_owned(),
        };
        bail!(Failed, "cannot connect to PostgreSQL{}: {cause}; {FIX}", self.address())
    }

    fn address(&self) -> String {
        match self.config.get_hosts() {
            [Host::Tcp(host)] => format!(" at {host}:{}", self.config.get_ports().first().unwrap_or(&5432)),
            _ => String::new(),
        }
    }
}
