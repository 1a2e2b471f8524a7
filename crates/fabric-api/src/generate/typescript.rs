//! JSON Schema as TypeScript. A schema may come from an MCP server, so nothing about its shape is assumed.

use std::cell::Cell;

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};

use super::description;

/// How many references one type may expand. Without it, a small schema could describe an enormous type.
const MAX_REFERENCES: usize = 200;
/// Deeper than this, a type is written as `any`.
const MAX_DEPTH: usize = 32;
/// A longer object or union is spread over lines.
const LINE: usize = 100;
/// An object that has every field of a named type at least this large is written as its extension.
const MIN_BASE_FIELDS: usize = 6;

/// The type that `schema` describes, with descriptions as comments and references expanded.
pub fn type_of(schema: &Value) -> String {
    Printer { root: Some(schema), ..Printer::new(&Map::new()) }.print(schema)
}

/// An exported declaration for each named type in `T`; give a tuple for several.
/// An `Option` field becomes an optional key, so it must be skipped when it is `None`.
pub fn typescript_of<T: JsonSchema>() -> String {
    let mut generator = SchemaGenerator::default();
    generator.subschema_for::<T>();
    Printer::new(generator.definitions()).declare_all("export ")
}

pub(super) struct Field<'a> {
    pub key: &'a str,
    pub schema: &'a Value,
    pub required: bool,
}

pub(super) fn fields(schema: &Value) -> Vec<Field<'_>> {
    let required = |key: &str| schema["required"].as_array().is_some_and(|keys| keys.iter().any(|each| each == key));
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(key, schema)| Field { key, schema, required: required(key) }).collect()
}

pub(super) struct Printer<'a> {
    named: &'a Map<String, Value>,
    /// Where references are looked up. Without it they are written as names.
    root: Option<&'a Value>,
    references: Cell<usize>,
}

impl<'a> Printer<'a> {
    pub fn new(named: &'a Map<String, Value>) -> Self {
        Self { named, root: None, references: Cell::new(0) }
    }

    pub fn declare_all(&self, keyword: &str) -> String {
        self.named.iter().map(|(name, schema)| self.declare(keyword, name, schema)).collect::<Vec<_>>().join("\n")
    }

    pub fn declare(&self, keyword: &str, name: &str, schema: &Value) -> String {
        let others = self.named.iter().filter(|(other, _)| *other != name);
        let others = others.map(|(name, schema)| (name.clone(), schema.clone())).collect();
        let body = Printer::new(&others).print(schema);
        let space = if body.starts_with('\n') { "" } else { " " };
        format!("{}{keyword}type {name} ={space}{body};\n", comment(description(schema)))
    }

    pub fn print(&self, schema: &Value) -> String {
        union(self.choices(schema, &[]))
    }

    /// An optional key already says that there may be nothing, so its type leaves out null.
    pub fn field_type(&self, field: &Field) -> String {
        self.field_type_within(field, &[])
    }

    /// Splits off the largest named type that `schema` extends, and gives the fields that it adds.
    pub fn split<'s>(&self, schema: &'s Value) -> (Option<&'a str>, Vec<Field<'s>>) {
        let mut own = fields(schema);
        let has = |field: &Field| {
            own.iter().any(|own| (own.key, own.schema, own.required) == (field.key, field.schema, field.required))
        };
        let base = (self.named.iter().map(|(name, schema)| (name.as_str(), fields(schema))))
            .filter(|(_, base)| base.len() >= MIN_BASE_FIELDS && base.iter().all(has))
            .max_by_key(|(_, base)| base.len());
        let Some((name, inherited)) = base else { return (None, own) };
        own.retain(|field| inherited.iter().all(|other| other.key != field.key));
        (Some(name), own)
    }

    fn field_type_within(&self, field: &Field, parents: &[&Value]) -> String {
        let mut choices = self.choices(field.schema, parents);
        if !field.required && choices.len() > 1 {
            choices.retain(|choice| choice != "null");
        }
        union(choices)
    }

    /// The members of the union that `schema` is; most schemas have one.
    fn choices(&self, schema: &Value, parents: &[&Value]) -> Vec<String> {
        if *schema == false {
            return Vec::new();
        }
        if parents.len() > MAX_DEPTH || parents.iter().any(|parent| std::ptr::eq(*parent, schema)) {
            return vec!["any".into()];
        }
        let parents = &[parents, &[schema]].concat();
        let list = |key: &str| schema[key].as_array().map_or(&[][..], Vec::as_slice);
        let mut parts = vec![self.own_choices(schema, parents)];
        parts.extend(schema["$ref"].as_str().map(|reference| self.referenced(reference, parents)));
        parts.extend(list("allOf").iter().map(|part| self.choices(part, parents)));
        for alternatives in [list("anyOf"), list("oneOf")].into_iter().filter(|list| !list.is_empty()) {
            parts.push(alternatives.iter().flat_map(|choice| self.choices(choice, parents)).collect());
        }
        parts.retain(|part| !part.iter().any(|choice| choice == "any"));
        if parts.len() > 1 {
            parts.retain(|part| *part != ["Record<string, any>"]);
        }
        match parts.len() {
            0 => vec!["any".into()],
            1 => parts.remove(0),
            _ => vec![parts.into_iter().map(grouped).collect::<Vec<_>>().join(" & ")],
        }
    }

    fn referenced(&self, reference: &str, parents: &[&Value]) -> Vec<String> {
        let Some(root) = self.root else { return vec![reference.rsplit('/').next().unwrap_or_default().into()] };
        self.references.set(self.references.get() + 1);
        match reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer)) {
            Some(target) if self.references.get() <= MAX_REFERENCES => self.choices(target, parents),
            _ => vec!["any".into()],
        }
    }

    fn own_choices(&self, schema: &Value, parents: &[&Value]) -> Vec<String> {
        // Only our own declarations, which have no root, may say what no JSON can hold.
        if let Some(written) = schema["x-typescript"].as_str().filter(|_| self.root.is_none()) {
            return vec![written.into()];
        }
        if let Some(value) = schema.get("const") {
            return vec![value.to_string()];
        }
        if let Some(values) = schema["enum"].as_array() {
            return values.iter().map(Value::to_string).collect();
        }
        let mut kinds: Vec<&str> = match &schema["type"] {
            Value::String(kind) => vec![kind],
            Value::Array(kinds) => kinds.iter().filter_map(Value::as_str).collect(),
            _ if schema.get("properties").is_some() => vec!["object"],
            _ => vec!["any"],
        };
        kinds.sort_by_key(|kind| (*kind == "null", *kind));
        kinds.dedup();
        let print = |kind: &str| match kind {
            "string" | "boolean" | "null" => kind.into(),
            "integer" | "number" => "number".into(),
            "array" => self.array(schema, parents),
            "object" => self.object(schema, parents),
            _ => "any".into(),
        };
        kinds.into_iter().map(print).collect()
    }

    fn array(&self, schema: &Value, parents: &[&Value]) -> String {
        if let Some(items) = schema["prefixItems"].as_array().or(schema["items"].as_array()) {
            let items: Vec<String> = items.iter().map(|item| union(self.choices(item, parents))).collect();
            return format!("[{}]", items.join(", "));
        }
        let item = self.choices(&schema["items"], parents);
        let intersects = matches!(&item[..], [only] if only.contains(" & "));
        if intersects { format!("({})[]", item[0]) } else { format!("{}[]", grouped(item)) }
    }

    fn object(&self, schema: &Value, parents: &[&Value]) -> String {
        let (base, fields) = self.split(schema);
        if fields.is_empty() {
            let values = || union(self.choices(&schema["additionalProperties"], parents));
            return base.map_or_else(|| format!("Record<string, {}>", values()), str::to_owned);
        }
        let member = |field: &Field| {
            let (doc, mark) = (comment(description(field.schema)), if field.required { "" } else { "?" });
            format!("{doc}{}{mark}: {}", key(field.key), self.field_type_within(field, parents)).replace(": \n", ":\n")
        };
        let body = braces(fields.iter().map(member).collect());
        base.map(|base| format!("{base} & {body}")).unwrap_or(body)
    }
}

pub(super) fn braces(members: Vec<String>) -> String {
    let line = members.join("; ");
    if fits(&line) { format!("{{ {line} }}") } else { format!("{{\n{};\n}}", indent(&members.join(";\n"))) }
}

/// A doc comment with its line end, or nothing.
pub(super) fn comment(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    if words.is_empty() { String::new() } else { format!("/** {} */\n", words.join(" ").replace("*/", "*\\/")) }
}

pub(super) fn indent(text: &str) -> String {
    let lines = text.lines().map(|line| if line.is_empty() { String::new() } else { format!("  {line}") });
    lines.collect::<Vec<_>>().join("\n")
}

fn fits(line: &str) -> bool {
    line.len() <= LINE && !line.contains('\n')
}

fn key(name: &str) -> String {
    let plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '$');
    if plain { name.into() } else { Value::from(name).to_string() }
}

fn union(mut choices: Vec<String>) -> String {
    choices.dedup();
    let line = choices.join(" | ");
    match choices.len() {
        0 => "never".into(),
        _ if choices.len() == 1 || fits(&line) || !line.contains('{') => line,
        _ => choices.iter().map(|choice| format!("\n{}", indent(&format!("| {choice}")))).collect(),
    }
}

fn grouped(choices: Vec<String>) -> String {
    if choices.len() > 1 { format!("({})", union(choices)) } else { union(choices) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn writes_each_kind_of_schema() {
        for (schema, expected) in [
            (json!(true), "any"),
            (json!({ "type": ["null", "integer"] }), "number | null"),
            (json!({ "type": "array", "items": { "enum": ["a", 1] } }), r#"("a" | 1)[]"#),
            (json!({ "type": "array", "prefixItems": [{ "const": 1 }, { "type": "string" }] }), "[1, string]"),
            (json!({ "type": "object", "additionalProperties": { "type": "boolean" } }), "Record<string, boolean>"),
            (
                json!({ "properties": { "a-b": { "type": ["string", "null"] }, "c": {} }, "required": ["c"] }),
                r#"{ "a-b"?: string; c: any }"#,
            ),
            (
                json!({ "properties": { "a": {} }, "oneOf": [{ "properties": { "b": {} } }, { "properties": { "c": {} } }] }),
                "{ a?: any } & ({ b?: any } | { c?: any })",
            ),
        ] {
            assert_eq!(type_of(&schema), expected);
        }
    }

    #[test]
    fn a_description_cannot_leave_its_comment() {
        let schema = json!({ "properties": { "glob": { "type": "string", "description": "Such as\n**/*.rs" } } });
        assert_eq!(type_of(&schema), "{\n  /** Such as **\\/*.rs */\n  glob?: string;\n}");
    }

    #[test]
    fn references_that_loop_or_multiply_stay_small() {
        let list = json!({ "properties": { "next": { "$ref": "#" }, "far": { "$ref": "other.json" } } });
        assert_eq!(type_of(&list), "{ next?: any; far?: any }");
        let level = |i: usize| json!({ "type": "array", "prefixItems": vec![json!({ "$ref": format!("#/$defs/{}", i + 1) }); 9] });
        let levels: Map<String, Value> = (0..15).map(|i| (i.to_string(), level(i))).collect();
        assert!(type_of(&json!({ "$ref": "#/$defs/0", "$defs": levels })).len() < 20_000);
    }

    #[test]
    fn declares_a_type_and_those_that_it_uses() {
        let source = typescript_of::<(crate::LogEntry, crate::Risk)>();
        assert!(
            source.contains("export type LogEntry = { at: number } & (\n  | { type: \"user\"; text: string }\n"),
            "{source}"
        );
        assert!(
            source.contains("export type Usage = { input: number;") && source.contains("export type Risk = \"read\" |")
        );
    }
}
