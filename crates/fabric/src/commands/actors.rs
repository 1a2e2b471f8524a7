//! `fabric ask` and `fabric tell`.

use fabric_api::actions::actors::{Ask, Tell};
use fabric_api::{Result, Thinking, bail};
use serde_json::Value;

use super::Context;

#[derive(clap::Args)]
pub struct Letter {
    /// An actor's name, its id from `fabric ps`, or a unique start of that
    id: String,
    #[arg(required = true, allow_negative_numbers = true)]
    message: Vec<String>,
    /// JSON to send with the message
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    data: Option<Value>,
    /// The model for this message alone
    #[arg(long)]
    model: Option<String>,
    /// The reasoning effort for this message alone, from off to max
    #[arg(long, value_parser = |name: &str| serde_json::from_value::<Thinking>(name.into()))]
    thinking: Option<Thinking>,
}

impl Letter {
    fn request(self) -> Ask {
        let Self { id, message, data, model, thinking } = self;
        Ask { id, message: message.join(" "), data, model, thinking }
    }

    pub async fn ask(self, context: &Context) -> Result<()> {
        context
            .with_host(async |host| {
                let reply = host.act(self.request()).await?;
                if let Some(error) = &reply.error {
                    bail!(Failed, "the actor {} failed: {error}", reply.actor_name);
                }
                context.show(&reply, |reply| reply.text.clone().unwrap_or_default())
            })
            .await
    }

    pub async fn tell(self, context: &Context) -> Result<()> {
        let queued = format!("The message is in the mailbox of {}.", self.id);
        context.with_host(async |host| context.show(&host.act(Tell(self.request())).await?, |_| queued)).await
    }
}
