//! `fabric.d.ts`.

use super::api::{Api, Form, Signature};
use super::typescript::{Field, Printer, braces, comment, fields, indent};
use super::{NOTICE, description};
use crate::catalog::PROVIDERS;

/// What the guest's prelude defines beside the catalog's actions.
pub(super) const HELPERS: &str = include_str!("helpers.d.ts");
const WEB: &str = include_str!("web.d.ts");

/// The types of everything that a program can use.
pub fn declarations() -> String {
    let api = Api::new();
    let printer = Printer::new(&api.records);
    let (mut globals, mut types) = (String::new(), Vec::new());
    for (provider, about) in PROVIDERS {
        let name = format!("{}Api", capitalized(provider));
        if !HELPERS.contains(&format!("declare const {provider}:")) {
            globals += &format!("{}declare const {provider}: Fabric.{name};\n", comment(&format!("{about}.")));
        }
        let (methods, arguments): (Vec<_>, Vec<_>) = api.of_provider(provider).map(|a| declare(a, &printer)).unzip();
        if !methods.is_empty() {
            types.push(format!("interface {name} {{\n{}\n}}\n", indent(&methods.concat())));
        }
        types.extend(arguments.into_iter().flatten());
    }
    types.push(printer.declare_all(""));
    let types = indent(&types.join("\n"));
    format!("// {NOTICE}\n\n{globals}\ndeclare namespace Fabric {{\n{types}\n}}\n\n{HELPERS}\n{WEB}")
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
