//! `fabric.d.ts`.

use std::collections::HashSet;

use super::api::{Api, Form, Signature};
use super::typescript::{Field, Printer, braces, comment, fields, indent};
use super::{NOTICE, description};
use crate::catalog::PROVIDERS;
use crate::text::suggest;
use crate::{Result, bail};

/// What the guest's prelude defines beside the catalog's actions.
pub(super) const HELPERS: &str = include_str!("helpers.d.ts");
const WEB: &str = include_str!("web.d.ts");

/// The types of everything that a program can use.
pub fn declarations() -> String {
    let api = Api::new();
    let printer = Printer::new(&api.records);
    let globals: String = PROVIDERS.iter().map(global).collect();
    let mut types: Vec<String> = PROVIDERS.iter().flat_map(|(name, _)| interface(name, &api, &printer)).collect();
    types.push(printer.declare_all(""));
    format!("// {NOTICE}\n\n{globals}\n{}\n{HELPERS}\n{WEB}", namespace(&types))
}

/// The part of [`declarations`] that one provider needs.
pub fn declarations_of(name: &str) -> Result<String> {
    let Some(provider) = PROVIDERS.iter().find(|(known, _)| *known == name) else {
        bail!(NotFound, "there is no provider `{name}`; {}", suggest(name, PROVIDERS.iter().map(|(known, _)| *known)));
    };
    let api = Api::new();
    let printer = Printer::new(&api.records);
    let mut types = interface(name, &api, &printer);
    let helpers = if HELPERS.contains(&format!("{}Api", capitalized(name))) { HELPERS } else { "" };
    let (mut unused, mut newest) = (Vec::from_iter(&api.records), types.concat() + helpers);
    while !newest.is_empty() {
        let words: HashSet<&str> = newest.split(|c: char| !c.is_alphanumeric()).collect();
        let used = unused.extract_if(.., |(record, _)| words.contains(record.as_str()));
        let declared: Vec<String> = used.map(|(record, schema)| printer.declare("", record, schema)).collect();
        newest = declared.concat();
        types.extend(declared);
    }
    Ok(format!("{}\n{}\n{helpers}", global(provider), namespace(&types)))
}

fn global((provider, about): &(&str, &str)) -> String {
    if HELPERS.contains(&format!("declare const {provider}:")) {
        return String::new();
    }
    format!("{}declare const {provider}: Fabric.{}Api;\n", comment(&format!("{about}.")), capitalized(provider))
}

fn namespace(types: &[String]) -> String {
    format!("declare namespace Fabric {{\n{}\n}}\n", indent(&types.join("\n")))
}

/// A provider's methods, then the types of their arguments.
fn interface(provider: &str, api: &Api, printer: &Printer) -> Vec<String> {
    let (methods, arguments): (Vec<_>, Vec<_>) = api.of_provider(provider).map(|a| declare(a, printer)).unzip();
    let interface = format!("interface {}Api {{\n{}\n}}\n", capitalized(provider), indent(&methods.concat()));
    (!methods.is_empty()).then_some(interface).into_iter().chain(arguments.into_iter().flatten()).collect()
}

/// An action's overloads, and the declaration of its arguments if they need a name.
fn declare(action: &Signature, printer: &Printer) -> (String, Option<String>) {
    let (spec, forms) = (action.spec, action.forms());
    let mut arguments = with_aliases(action, printer.print(&action.input));
    let mut declaration = None;
    if arguments.contains('\n') || forms.iter().filter(|form| form.object.is_some()).count() > 1 {
        let name = format!("{}{}Args", capitalized(spec.provider()), capitalized(spec.member()));
        declaration = Some(format!("type {name} = {arguments};\n"));
        arguments = name;
    }
    let (generic, result) = match action.result(printer) {
        result if result == "any" => ("<T = any>", "T".into()),
        result => ("", result),
    };
    let overload = |form: &Form| {
        format!("{}{generic}({}): Promise<{result}>;\n", spec.member(), parameters(form, &arguments, printer))
    };
    (comment(description(&action.input)) + &forms.iter().map(overload).collect::<String>(), declaration)
}

fn parameters(form: &Form, arguments: &str, printer: &Printer) -> String {
    let plain = |field: &Field| {
        format!("{}{}: {}", field.key, if field.required { "" } else { "?" }, printer.field_type(field))
    };
    let taken = literals(form.plain.iter().map(|field| field.key));
    let rest = if taken.is_empty() { arguments.into() } else { format!("Omit<{arguments}, {taken}>") };
    let object = form.object.map(|name| format!("{name}: {rest}"));
    form.plain.iter().map(plain).chain(object).collect::<Vec<_>>().join(", ")
}

fn with_aliases(action: &Signature, arguments: String) -> String {
    let spellings = |field: &Field| {
        let aliases = literals(action.aliases(field.key));
        (!aliases.is_empty()).then(|| format!("{}: {aliases}", field.key))
    };
    let aliases: Vec<String> = fields(&action.input).iter().filter_map(spellings).collect();
    if aliases.is_empty() { arguments } else { format!("Aliased<{arguments}, {}>", braces(aliases)) }
}

fn literals<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(" | ")
}

fn capitalized(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}
