//! `docs/api.md`.

use super::api::{Api, Form, Signature};
use super::declarations::HELPERS;
use super::typescript::Printer;
use super::{NOTICE, description, table_row};
use crate::catalog::PROVIDERS;
use crate::text::word;

const INTRODUCTION: &str = "Everything that a program can call. Each action returns a promise, and one with a risk \
is subject to that risk's `approvals` setting. A key marked `?` is optional, and `null` counts as leaving it out. \
`fabric types` prints all of this as TypeScript declarations.";

/// The page that lists every action and record.
pub fn api_reference() -> String {
    let api = Api::new();
    let printer = Printer::new(&api.records);
    let mut page = format!("<!-- {NOTICE} -->\n\n# API reference\n\n{INTRODUCTION}\n");
    for (provider, about) in PROVIDERS {
        page += &format!("\n## {provider}\n\n{about}.\n");
        page.extend(api.of_provider(provider).map(|action| section(action, &printer)));
    }
    page + &format!("\n## Helpers\n\n```ts\n{HELPERS}```\n\n## Records\n\n```ts\n{}```\n", printer.declare_all(""))
}

fn section(action: &Signature, printer: &Printer) -> String {
    let spec = action.spec;
    let call = |form: &Form| {
        let plain = form.plain.iter().map(|field| format!("{}{}", field.key, if field.required { "" } else { "?" }));
        format!("`{}({})`", spec.member(), plain.chain(form.object.map(str::to_owned)).collect::<Vec<_>>().join(", "))
    };
    let calls = action.forms().iter().map(call).collect::<Vec<_>>().join(", ");
    let risk = spec.risk.map(|risk| format!(" Risk: `{}`.", word(&risk))).unwrap_or_default();
    let (about, result) = (description(&action.input), action.result(printer));
    let mut text = format!("\n### {}\n\n{about}\n\n{calls} → `{result}`.{risk}\n", spec.name);

    let (base, fields) = printer.split(&action.input);
    if let Some(base) = base {
        text += &format!("\nTakes the keys of `{base}`{}\n", if fields.is_empty() { "." } else { ", and:" });
    }
    if !fields.is_empty() {
        text += "\n| Key | Type | Notes |\n| --- | --- | --- |\n";
    }
    for field in &fields {
        let key = format!("`{}{}`", field.key, if field.required { "" } else { "?" });
        let aliases = action.aliases(field.key);
        let also = if aliases.is_empty() { String::new() } else { format!("Also spelt `{}`.", aliases.join("`, `")) };
        let notes = format!("{} {also}", description(field.schema));
        text += &table_row(&[&key, &format!("`{}`", printer.field_type(field)), notes.trim()]);
    }
    text
}
