use std::sync::OnceLock;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::generate::inline_schema;

/// What an approval policy is set for.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Read,
    Write,
    Execute,
    Network,
    Agent,
}

/// What a call does, which says what a resume makes of it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Effect {
    /// It concerns only the program or its host, and is made again.
    Repeat,
    /// Replayed, until the workspace changes.
    Read,
    /// It starts an agent, which is reused if it completed and else runs again.
    Agent,
    /// It waits for a person. An answer is always replayed, and without one they are asked again.
    Question,
    /// It acts on the store or on a participant, and is never repeated unasked.
    Message,
    /// It may change the workspace, and is never repeated unasked.
    Change,
}

impl Effect {
    pub const fn of(risk: Option<Risk>) -> Self {
        match risk {
            None => Self::Repeat,
            Some(Risk::Read) => Self::Read,
            Some(Risk::Agent) => Self::Message,
            Some(Risk::Write | Risk::Execute | Risk::Network) => Self::Change,
        }
    }
}

/// Something a program can call. The type holds the arguments, and its doc comment is the description.
pub trait Action: DeserializeOwned + Serialize + JsonSchema + Send + Sync + 'static {
    /// The ref: `provider.action`.
    const NAME: &'static str;
    /// `None` for what touches nothing outside the program, such as progress and discovery.
    const RISK: Option<Risk>;
    /// The keys that plain arguments fill, in order.
    const POSITIONAL: &'static [&'static str] = &[];
    /// Other spellings of a key, separated by spaces.
    const ALIASES: &'static [(&'static str, &'static str)] = &[];
    /// Whether it waits for an agent, an actor, an event or a person, which stops the program's clock.
    const WAITS: bool = false;
    const EFFECT: Effect = Effect::of(Self::RISK);
    /// Whether the guest's prelude implements it over other actions.
    const IN_GUEST: bool = false;
    type Output: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    /// Rewrites what renaming a key cannot express.
    fn adapt(_arguments: &mut Map<String, Value>) {}
}

/// Implements [`Action`]: `action!(Steer, "agents.steer", Some(Agent), Receipt, { overrides })`.
macro_rules! action {
    ($type:ty, $name:literal, $risk:expr, $output:ty $(, { $($item:item)* })?) => {
        impl $crate::Action for $type {
            const NAME: &'static str = $name;
            const RISK: Option<$crate::Risk> = $risk;
            type Output = $output;
            $($($item)*)?
        }
    };
}
pub(crate) use action;

/// They hold for every action that has the key.
const COMMON_ALIASES: &[(&str, &str)] = &[("id", "agentId actorId"), ("task", "prompt instructions"), ("limit", "max")];

/// An [`Action`] as data.
pub struct Spec {
    pub name: &'static str,
    pub risk: Option<Risk>,
    pub positional: &'static [&'static str],
    pub aliases: &'static [(&'static str, &'static str)],
    pub waits: bool,
    pub in_guest: bool,
    pub(crate) adapt: fn(&mut Map<String, Value>),
    pub(crate) input: fn(&mut SchemaGenerator) -> Schema,
    pub(crate) output: fn(&mut SchemaGenerator) -> Schema,
    inline: fn() -> Value,
    schema: OnceLock<Value>,
}

impl Spec {
    pub fn of<A: Action>() -> Self {
        Self {
            name: A::NAME,
            risk: A::RISK,
            positional: A::POSITIONAL,
            aliases: A::ALIASES,
            waits: A::WAITS,
            in_guest: A::IN_GUEST,
            adapt: A::adapt,
            input: A::json_schema,
            output: SchemaGenerator::subschema_for::<A::Output>,
            inline: inline_schema::<A>,
            schema: OnceLock::new(),
        }
    }

    pub fn provider(&self) -> &'static str {
        self.name.split_once('.').map_or(self.name, |(provider, _)| provider)
    }

    pub fn member(&self) -> &'static str {
        self.name.split_once('.').map_or(self.name, |(_, member)| member)
    }

    /// The JSON Schema of the arguments, without references. It is built on first use.
    pub fn input_schema(&self) -> &Value {
        self.schema.get_or_init(self.inline)
    }

    pub fn description(&self) -> &str {
        self.input_schema()["description"].as_str().unwrap_or_default()
    }

    /// The canonical argument keys.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.input_schema()["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str)
    }

    /// Whether `key` is an argument under any spelling.
    pub fn accepts(&self, key: &str) -> bool {
        self.canonical(key).is_some()
    }

    /// The key that `alias` means: by the action's own list or the common one, in camel case or snake case.
    pub(crate) fn canonical(&self, alias: &str) -> Option<&str> {
        let camel = camel_case(alias);
        let is_meant = |word: &str| word == alias || word == camel;
        let lists = || self.aliases.iter().chain(COMMON_ALIASES);
        let listed = |key: &str| lists().any(|(of, others)| *of == key && others.split(' ').any(is_meant));
        self.keys().find(|key| is_meant(key)).or_else(|| self.keys().find(|key| listed(key)))
    }
}

pub(crate) fn camel_case(snake_case: &str) -> String {
    let capitalized = |word: &str| word.get(..1).map_or(word.into(), |first| first.to_uppercase() + &word[1..]);
    let mut words = snake_case.split('_');
    words.next().into_iter().map(String::from).chain(words.map(capitalized)).collect()
}
