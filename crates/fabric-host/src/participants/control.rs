//! Has the host that owns a participant perform an action on it.
//!
//! - A command is removed from the inbox before it runs, so it runs at most once.
//! - Each runs in a task of its own, so a long one holds up no other.
//! - Its sender hears the owner's own answer, or learns why there is none.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Action, Error, Participant, Result, bail, error, new_id};
use fabric_store::{AgentMail, Letter, Store, host_inbox};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::dispatch::Call;
use crate::{Caller, Host};

/// How long an owner has to take a command. A suspended process is alive but takes none.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Control {
    awaited: Mutex<HashMap<String, oneshot::Sender<Result<Value>>>>,
    running: Mutex<HashMap<String, CancellationToken>>,
}

#[derive(Deserialize, Serialize)]
enum Message {
    Command {
        reference: String,
        arguments: Value,
        caller: Box<Caller>,
        slot: Option<Arc<crate::journal::Slot>>,
        reply_to: String,
    },
    Reply {
        command: String,
        result: Result<Value>,
    },
    Cancel {
        command: String,
    },
    #[serde(untagged)]
    Mail(AgentMail),
}

/// Sends an authorized action to `target`'s owner, and gives the owner's answer. Dropping the future cancels it there.
pub(crate) async fn forward<A: Action>(call: &Call, target: &Participant, action: &A) -> Result<A::Output> {
    let name = format!("{} ({})", target.name, target.id);
    if target.stale || call.forwarded {
        return Err(undelivered::<A>(&name));
    }
    forward_to_host(call, &target.owner_host_id, &name, action).await
}

fn undelivered<A: Action>(name: &str) -> Error {
    error!(Stale, "the host that owned {name} is gone, so {} was not delivered", A::NAME)
}

/// `name` says in errors what `owner` owns. Only a `Stale` error means that the action surely was not performed.
pub(crate) async fn forward_to_host<A: Action>(call: &Call, owner: &str, name: &str, action: &A) -> Result<A::Output> {
    let (store, id) = (call.mesh().await?, new_id());
    let (reply, answer) = oneshot::channel();
    let mut pending = Pending { host: &call.host, id: &id, owner, answered: false };
    call.host.control.awaited.lock().insert(id.clone(), reply);
    let (arguments, caller) = (serde_json::to_value(action)?, Caller::clone(&call.caller));
    let command = Message::Command {
        reference: A::NAME.into(),
        arguments,
        caller: Box::new(caller),
        slot: call.slot.clone(),
        reply_to: call.host.id.clone(),
    };
    store.post(&host_inbox(owner), &id, &command).await?;
    let withdraw = || async { store.remove_letters(std::slice::from_ref(&id)).await.map(|removed| removed > 0) };
    let untaken = async {
        tokio::time::sleep(PATIENCE).await;
        // An owner that has lost its connection may be about to count as dead, which `died` then tells.
        if !store.is_alive(owner).await? {
            std::future::pending::<()>().await;
        }
        if !withdraw().await? {
            tokio::time::sleep(if A::WAITS { Duration::MAX } else { 6 * PATIENCE }).await;
            bail!(Timeout, "the owner of {name} took {} but did not answer; it may still take effect", A::NAME);
        }
        bail!(Timeout, "the owner of {name} timed out, so {} was not delivered; is its process suspended?", A::NAME)
    };
    let died = async {
        // Most answers come sooner than it takes to start watching for a death.
        tokio::time::sleep(Duration::from_millis(50)).await;
        store.died(owner).await;
    };
    let result: Result<Value> = tokio::select! {
        biased;
        Ok(result) = answer => result,
        result = untaken => result,
        () = died => Err(match withdraw().await? {
            true => undelivered::<A>(name),
            false => error!(Uncertain, "the host that owned {name} died before it answered {}", A::NAME),
        }),
    };
    pending.answered = true;
    Ok(serde_json::from_value(result?)?)
}

struct Pending<'a> {
    host: &'a Arc<Host>,
    id: &'a str,
    owner: &'a str,
    answered: bool,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.host.control.awaited.lock().remove(self.id);
        if !self.answered {
            let (host, owner, command) = (self.host.clone(), host_inbox(self.owner), self.id.into());
            self.host
                .spawn(async move { host.store().await?.post(&owner, &new_id(), &Message::Cancel { command }).await });
        }
    }
}

/// Starts to take this host's commands, and the answers to its own.
pub(crate) async fn serve_commands(host: &Host, store: &Store) -> Result<()> {
    let own = host_inbox(&host.id);
    let mut posted = store.watch_inbox(&own).await?;
    let (this, store) = (host.arc(), store.clone());
    host.spawn(async move {
        loop {
            posted.changed().await;
            let letters = crate::upkeep::persist(|| store.take_letters(&own)).await;
            letters.into_iter().for_each(|letter| receive(&this, letter));
        }
    });
    Ok(())
}

fn receive(host: &Arc<Host>, letter: Letter<Message>) {
    match letter.body {
        Message::Reply { command, result } => {
            if let Some(reply) = host.control.awaited.lock().remove(&command) {
                _ = reply.send(result);
            }
        }
        Message::Mail(AgentMail { to, notice }) => {
            if let Some(run) = host.runs.get(&to) {
                // A run that ends just now has no use for it.
                tokio::spawn(async move { run.send(notice.deliver_as, notice.render()).await });
            }
        }
        Message::Cancel { command } => {
            if let Some(cancelled) = host.control.running.lock().remove(&command) {
                cancelled.cancel();
            }
        }
        Message::Command { reference, arguments, caller, slot, reply_to } => {
            let (this, command, cancelled) = (host.clone(), letter.id, CancellationToken::new());
            host.control.running.lock().insert(command.clone(), cancelled.clone());
            host.spawn(async move {
                let _duty = this.duty();
                let perform = async {
                    let caller = Caller { places: this.caller().places.clone(), ..*caller };
                    let call = Call { forwarded: true, slot, ..this.call_by(Arc::new(caller))? };
                    Ok(serde_json::from_str(call.dispatch(&reference, vec![arguments]).await?.get())?)
                };
                let result = cancelled.run_until_cancelled(perform).await;
                this.control.running.lock().remove(&command);
                let Some(result) = result else { return Ok(()) };
                this.store().await?.post(&host_inbox(&reply_to), &new_id(), &Message::Reply { command, result }).await
            });
        }
    }
}
