//! The connection that stands for a host: it holds the host's lock, listens for its rings and serves its reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use fabric_api::{Millis, Result, error};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_postgres::Client;

use super::fault::{Fault, fenced};
use super::server::Server;
use super::{NOW, numbers};
use crate::engine::{Channels, Key};

/// A smaller change in the clock's offset is taken for network delay, so that time does not jitter.
const CLOCK_TOLERANCE: Millis = 250;

pub struct Session {
    pub server: Server,
    pub namespace: Key,
    pub me: Key,
    channels: Arc<Channels>,
    client: Mutex<Result<Arc<Client>, Fault>>,
    clock_offset: AtomicI64,
}

impl Session {
    pub fn new(url: &str, namespace: Key, me: Key, channels: Arc<Channels>) -> Result<Self> {
        let server = Server::new(url, format!("fabric_{namespace}"))?;
        let client = Mutex::new(Err(Fault::Disconnected(error!(Failed, "not connected"))));
        Ok(Self { server, namespace, me, channels, client, clock_offset: AtomicI64::default() })
    }

    pub async fn connect(&self) -> Result<(Client, JoinHandle<()>)> {
        let channels = self.channels.clone();
        let notified = move |name: &str| {
            name.rsplit('_').next().and_then(Key::parse).into_iter().for_each(|key| channels.wake(key))
        };
        self.server.connect(notified).await
    }

    /// Takes this host's lock and listens to what it watches. Fails for good if it has been declared dead.
    pub async fn resume(&self, client: Client) -> Result<(), Fault> {
        let listen = |channel| format!("LISTEN {};", self.channel(channel));
        let (listens, me): (String, _) = (self.channels.watched().into_iter().map(listen).collect(), self.me.0);
        let sql = format!(
            "{listens} SELECT pg_advisory_lock({me});
             UPDATE hosts SET missing_since = NULL WHERE key = {me} RETURNING {NOW}"
        );
        let resumed = numbers(&client, &sql).await.map_err(|fault| Fault::Disconnected(fault.into_error()))?;
        let [now] = resumed.ok_or_else(fenced)?;
        self.set_clock(now);
        self.set(Ok(Arc::new(client)));
        self.channels.wake_all();
        Ok(())
    }

    /// Reconnects whenever the connection ends, until this host has been declared dead.
    pub async fn keep(self: Arc<Self>, mut connection: JoinHandle<()>) {
        loop {
            let _ = (&mut connection).await;
            self.set(Err(Fault::Disconnected(error!(Failed, "the connection broke"))));
            connection = loop {
                let resuming = async {
                    let (client, connection) = self.connect().await.map_err(Fault::Disconnected)?;
                    self.resume(client).await.map(|()| connection)
                };
                match resuming.await {
                    Ok(connection) => break connection,
                    Err(Fault::Final(_)) => return self.end(),
                    Err(fault) => self.set(Err(fault)),
                }
                tokio::time::sleep(Duration::from_millis(250)).await;
            };
        }
    }

    /// Refuses all later calls, and wakes the watchers so that they find out.
    pub fn end(&self) {
        self.set(Err(fenced().into()));
        self.channels.wake_all();
    }

    fn set(&self, client: Result<Arc<Client>, Fault>) {
        *self.client.lock() = client;
    }

    pub fn client(&self) -> Result<Arc<Client>, Fault> {
        self.client.lock().clone()
    }

    /// Makes a request that is safe to repeat, waiting out a lost connection.
    pub async fn request<T, F>(&self, request: impl Fn(Arc<Client>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut away_since = None;
        loop {
            let fault = match async { request(self.client()?).await }.await {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            fault.outlast(&mut away_since).await?;
        }
    }

    pub async fn execute(&self, sql: &str) -> Result<()> {
        self.request(|client| async move { Ok(client.batch_execute(sql).await?) }).await
    }

    /// Channels span the database, so the name includes the namespace.
    pub fn channel(&self, channel: Key) -> String {
        format!("{}_{channel}", self.server.schema)
    }

    /// The database's time, as an offset from ours that every transaction checks.
    pub fn now(&self) -> Millis {
        fabric_api::now() + self.clock_offset.load(Ordering::Relaxed)
    }

    pub fn set_clock(&self, now: Millis) {
        if (now - self.now()).abs() > CLOCK_TOLERANCE {
            self.clock_offset.store(now - fabric_api::now(), Ordering::Relaxed);
        }
    }
}
