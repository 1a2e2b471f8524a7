//! Finds the faults that would surely end a program: undeclared names, unknown members and unknown options.
//!
//! A correct program is never refused, so whatever might make a name exist silences the check for it.

use std::collections::HashSet;

use fabric_api::text::{nearest, suggest};
use fabric_api::{Spec, catalog};
use oxc::ast::AstKind;
use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::Scoping;
use oxc::span::GetSpan;

use super::surface;
use crate::limits::SOURCE_DEPTH;

const USE_TOOLS: &str = "a program has no modules; use the globals, such as `pi.read` and `pi.bash`";
/// What every object has.
const INHERITED: [&str; 5] = ["hasOwnProperty", "propertyIsEnumerable", "toLocaleString", "toString", "valueOf"];

pub struct Fault {
    /// A byte offset into the source.
    pub at: u32,
    pub message: String,
}

/// The global names that exist where the code will run.
pub trait Globals {
    fn has(&self, name: &str) -> bool;
    fn names(&self) -> Vec<String>;
}

pub fn faults<'a>(program: &Program<'a>, scoping: &Scoping, globals: &dyn Globals) -> Vec<Fault> {
    let mut walk = Walk { scoping, globals, found: Found::default(), depth: 0 };
    for statement in &program.body {
        if statement.is_module_declaration() && !matches!(statement, Statement::ImportDeclaration(_)) {
            let message = "cannot export: a program is the body of a function, so `return` its value";
            walk.fault(statement.span().start, message.into());
        }
    }
    walk.visit_program(program);
    walk.found.into_faults(scoping, globals)
}

#[derive(Default)]
struct Found<'a> {
    faults: Vec<Fault>,
    unknown_names: Vec<(u32, &'a str)>,
    unknown_members: Vec<(u32, &'a str, &'a str)>,
    /// Names that the program tests with `typeof` or assigns on `globalThis`.
    excused_names: HashSet<&'a str>,
    /// Members of globals that it tests or assigns.
    excused_members: HashSet<(&'a str, &'a str)>,
    /// Globals that it passes around or assigns computed members of, so that they may have any member.
    open: HashSet<&'a str>,
}

impl Found<'_> {
    fn into_faults(mut self, scoping: &Scoping, globals: &dyn Globals) -> Vec<Fault> {
        if !self.open.contains("globalThis") && !self.open.contains("eval") {
            // Each name is reported once, and suggestions are slow, so a flood of faults is cut short.
            let names = self.unknown_names.into_iter().filter(|(_, name)| self.excused_names.insert(name));
            for (at, name) in names.take(super::compile::MAX_FAULTS + 1) {
                let message = format!("`{name}` is not declared; {}", advice(name, scoping, globals));
                self.faults.push(Fault { at, message });
            }
        }
        for (at, namespace, member) in self.unknown_members {
            if !self.open.contains(namespace) && !self.excused_members.contains(&(namespace, member)) {
                let advice = suggest(member, surface::members(namespace));
                self.faults.push(Fault { at, message: format!("`{namespace}.{member}` does not exist; {advice}") });
            }
        }
        self.faults
    }
}

fn advice(name: &str, scoping: &Scoping, globals: &dyn Globals) -> String {
    if !globals.has("pi") {
        return "a predicate is stored as text, so it can use only its argument".into();
    }
    match name {
        "require" | "module" | "exports" | "fs" | "Deno" | "Bun" => USE_TOOLS.into(),
        "process" => "read inputs from `π`, and run commands with `pi.bash`".into(),
        "fetch" => "a program has no network; use `pi.bash` or an MCP tool".into(),
        "Buffer" => "use `TextEncoder`, `TextDecoder`, `atob` or `btoa`".into(),
        _ if surface::members("pi").contains(&name) => format!("did you mean `pi.{name}`?"),
        _ => match nearest(name, scoping.symbol_names().chain(globals.names().iter().map(String::as_str))) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "declare it with `const` or `let`".into(),
        },
    }
}

struct Walk<'a, 's> {
    scoping: &'s Scoping,
    globals: &'s dyn Globals,
    found: Found<'a>,
    depth: usize,
}

impl<'a> Walk<'a, '_> {
    fn fault(&mut self, at: u32, message: String) {
        self.found.faults.push(Fault { at, message });
    }

    fn is_global_value(&self, name: &IdentifierReference) -> bool {
        let reference = name.reference_id.get().map(|id| self.scoping.get_reference(id));
        reference.is_some_and(|reference| reference.symbol_id().is_none() && reference.is_value())
    }

    /// The global that an expression names, looking through casts.
    fn global(&self, expression: &Expression<'a>) -> Option<&'a str> {
        match expression.get_inner_expression() {
            Expression::Identifier(name) if self.is_global_value(name) => Some(name.name.as_str()),
            _ => None,
        }
    }

    fn note_use(&mut self, at: u32, name: &'a str) {
        if name != "arguments" && !self.globals.has(name) {
            self.found.unknown_names.push((at, name));
        }
    }

    /// `namespace.member` as a callee, with no cast and no `?.` to say that it may be missing.
    fn api_member(&self, call: &CallExpression<'a>) -> Option<(&'a str, &'a str)> {
        let callee = call.callee.as_member_expression().filter(|_| !call.optional)?;
        let name = self.global(callee.object()).filter(|_| matches!(callee.object(), Expression::Identifier(_)))?;
        let is_closed = name != "extensions" && surface::namespaces().any(|known| known == name);
        (is_closed && self.globals.has(name)).then_some((name, callee.static_property_name()?.as_str()?))
    }

    fn check_options(&mut self, spec: &Spec, call: &CallExpression<'a>) {
        for argument in &call.arguments {
            let Argument::ObjectExpression(options) = argument else { continue };
            for option in &options.properties {
                let ObjectPropertyKind::ObjectProperty(option) = option else { continue };
                if let Some(key) = option.key.static_name().and_then(|name| name.into_cow_str())
                    && !option.value.is_null_or_undefined()
                    && !spec.accepts(&key)
                {
                    let message = format!("{}: unknown option `{key}`; {}", spec.name, suggest(&key, spec.keys()));
                    self.fault(option.span.start, message);
                }
            }
        }
    }
}

fn nests(node: AstKind) -> bool {
    use AstKind::*;
    matches!(
        node,
        ArrayExpression(_) | ObjectExpression(_) | ParenthesizedExpression(_) | BlockStatement(_) | FunctionBody(_)
    )
}

impl<'a> Visit<'a> for Walk<'a, '_> {
    fn enter_node(&mut self, node: AstKind<'a>) {
        if nests(node) {
            self.depth += 1;
            if self.depth == SOURCE_DEPTH + 1 {
                self.fault(
                    node.span().start,
                    format!("this is nested more than {SOURCE_DEPTH} levels deep; flatten it"),
                );
            }
        }
        match node {
            AstKind::ImportDeclaration(_) | AstKind::ImportExpression(_) | AstKind::TSExternalModuleReference(_) => {
                self.fault(node.span().start, format!("cannot import: {USE_TOOLS}"));
            }
            AstKind::WithStatement(_) => _ = self.found.open.insert("globalThis"),
            _ => {}
        }
    }

    fn leave_node(&mut self, node: AstKind<'a>) {
        self.depth -= usize::from(nests(node));
    }

    fn visit_ts_type(&mut self, _: &TSType<'a>) {}

    fn visit_ts_interface_declaration(&mut self, _: &TSInterfaceDeclaration<'a>) {}

    fn visit_identifier_reference(&mut self, name: &IdentifierReference<'a>) {
        if self.is_global_value(name) {
            self.note_use(name.span.start, name.name.as_str());
            self.found.open.insert(name.name.as_str());
        }
    }

    fn visit_unary_expression(&mut self, unary: &UnaryExpression<'a>) {
        match self.global(&unary.argument) {
            Some(name) if unary.operator.is_typeof() => _ = self.found.excused_names.insert(name),
            _ => walk::walk_unary_expression(self, unary),
        }
    }

    fn visit_member_expression(&mut self, member: &MemberExpression<'a>) {
        let Some(object) = self.global(member.object()) else { return walk::walk_member_expression(self, member) };
        self.note_use(member.object().span().start, object);
        if let Some(name) = member.static_property_name().and_then(|name| name.as_str()) {
            self.found.excused_members.insert((object, name));
            self.found.excused_names.extend((object == "globalThis").then_some(name));
        } else if let MemberExpression::ComputedMemberExpression(computed) = member {
            self.visit_expression(&computed.expression);
        }
    }

    fn visit_simple_assignment_target(&mut self, target: &SimpleAssignmentTarget<'a>) {
        if let Some(member) = target.as_member_expression().filter(|member| member.static_property_name().is_none()) {
            self.found.open.extend(self.global(member.object()));
        }
        walk::walk_simple_assignment_target(self, target);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        let spec = if let Some((namespace, member)) = self.api_member(call) {
            if !surface::members(namespace).contains(&member) && !INHERITED.contains(&member) {
                self.found.unknown_members.push((call.callee.span().end, namespace, member));
            }
            self.visit_arguments(&call.arguments);
            catalog::of_provider(namespace).find(|spec| spec.member() == member)
        } else {
            walk::walk_call_expression(self, call);
            self.global(&call.callee).filter(|_| call.callee.is_identifier_reference()).and_then(surface::shorthand)
        };
        if let Some(spec) = spec {
            self.check_options(spec, call);
        }
    }
}
