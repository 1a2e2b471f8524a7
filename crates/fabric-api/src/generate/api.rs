//! The catalog as schemas and call forms, which the declarations and the reference page both print.

use schemars::SchemaGenerator;
use serde_json::{Map, Value};

use super::typescript::{Field, Printer, fields};
use crate::actions::agents::Run;
use crate::{Spec, catalog};

pub struct Api {
    actions: Vec<Signature>,
    /// The records that the actions' schemas refer to, by name.
    pub records: Map<String, Value>,
}

pub struct Signature {
    pub spec: &'static Spec,
    pub input: Value,
    pub output: Value,
}

impl Api {
    pub fn new() -> Self {
        let mut generator = SchemaGenerator::default();
        // Several actions take a whole request, or add to one.
        generator.subschema_for::<Run>();
        let signature = |spec: &'static Spec| Signature {
            spec,
            input: (spec.input)(&mut generator).to_value(),
            output: (spec.output)(&mut generator).to_value(),
        };
        let actions = catalog::all().iter().map(signature).collect();
        let mut records = generator.take_definitions(false);
        records["AgentRequest"]["description"] = "What an agent is asked to do, and how.".into();
        records.sort_keys();
        Self { actions, records }
    }

    pub fn of_provider(&self, provider: &str) -> impl Iterator<Item = &Signature> {
        self.actions.iter().filter(move |action| action.spec.provider() == provider)
    }
}

/// One way to call an action: plain arguments, then an object with the remaining keys.
pub struct Form<'a> {
    pub plain: Vec<Field<'a>>,
    /// `args` or `options`, with `?` if it may be left out. `None` if no key remains.
    pub object: Option<&'static str>,
}

impl Signature {
    /// The object form, then the forms with one and with all plain arguments.
    pub fn forms(&self) -> Vec<Form<'_>> {
        let positional = self.spec.positional;
        let mut counts = vec![0, positional.len().min(1), positional.len()];
        counts.dedup();
        let form = |count: usize| {
            let place = |field: &Field| positional[..count].iter().position(|key| *key == field.key);
            let (mut plain, rest): (Vec<_>, Vec<_>) = fields(&self.input).into_iter().partition(|f| place(f).is_some());
            plain.sort_by_key(place);
            let object = match (count, rest.iter().any(|field| field.required)) {
                _ if rest.is_empty() => None,
                (0, true) => Some("args"),
                (0, false) => Some("args?"),
                (_, true) => Some("options"),
                (_, false) => Some("options?"),
            };
            Form { plain, object }
        };
        counts.into_iter().map(form).collect()
    }

    pub fn aliases(&self, key: &str) -> Vec<&'static str> {
        let lists = self.spec.aliases.iter().filter(|(canonical, _)| *canonical == key);
        lists.flat_map(|(_, aliases)| aliases.split(' ')).collect()
    }

    pub fn result(&self, printer: &Printer) -> String {
        if self.output["type"] == "null" { "void".into() } else { printer.print(&self.output) }
    }
}
