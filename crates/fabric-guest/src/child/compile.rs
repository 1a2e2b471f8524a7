//! From checked TypeScript to the JavaScript of an async function.

use std::path::Path;

use fabric_api::{Error, Result, error};
use oxc::allocator::Allocator;
use oxc::ast::ast::Statement;
use oxc::codegen::{Codegen, CodegenOptions, CommentOptions};
use oxc::diagnostics::{Diagnostics, OxcDiagnostic};
use oxc::parser::{ParseOptions, Parser};
use oxc::semantic::SemanticBuilder;
use oxc::span::{GetSpan, SourceType};
use oxc::transformer::{TransformOptions, Transformer};

use super::check::{self, Fault, Globals};
use super::source_map::{self, Compiled, Mapping, SOURCE_NAME};

pub const MAX_FAULTS: usize = 50;

/// Gives the statements of the function's body, or every fault that was found.
pub fn compile(source: &str, globals: &dyn Globals) -> Result<Compiled> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    let allocator = Allocator::default();
    // Parsed as a module, for `await`, then treated as a function's body, which is not in strict mode.
    let options =
        ParseOptions { allow_return_outside_function: true, parse_regular_expression: true, ..ParseOptions::default() };
    let parsed = Parser::new(&allocator, source, SourceType::ts().with_module(true)).with_options(options).parse();
    refuse(source, syntax_faults(&parsed.diagnostics).collect())?;
    let mut program = parsed.program;
    program.source_type = program.source_type.with_commonjs(true);
    program.hashbang = None;
    program.body.retain(|statement| !is_for_editors(statement, source));

    let analysis = SemanticBuilder::new().with_check_syntax_error(true).with_enum_eval(true).build(&program);
    let scoping = analysis.semantic.into_scoping();
    let mut faults = check::faults(&program, &scoping, globals);
    faults.extend(syntax_faults(&analysis.diagnostics));
    refuse(source, faults)?;

    // The default options lower nothing but TypeScript, so the output needs no helpers.
    let transformer = Transformer::new(&allocator, Path::new(SOURCE_NAME), &TransformOptions::default());
    let stripped = transformer.build_with_scoping(scoping, &mut program);
    refuse(source, syntax_faults(&stripped.diagnostics).collect())?;

    let options = CodegenOptions {
        comments: CommentOptions::disabled(),
        source_map_path: Some(SOURCE_NAME.into()),
        ..CodegenOptions::default()
    };
    let output = Codegen::new().with_options(options).build(&program);
    let mappings = output.map.iter().flat_map(|map| map.get_tokens()).map(|token| Mapping {
        generated: (token.get_dst_line(), token.get_dst_col()),
        original: (token.get_src_line(), token.get_src_col()),
    });
    Ok(Compiled { mappings: mappings.collect(), source: source.into(), body: output.code })
}

/// `import type` and `export {}` only tell an editor how to read the file.
fn is_for_editors(statement: &Statement, source: &str) -> bool {
    match statement {
        Statement::ImportDeclaration(import) => import.import_kind.is_type(),
        _ => {
            let text = statement.span().source_text(source);
            statement.is_module_declaration() && text.replace([' ', ';'], "") == "export{}"
        }
    }
}

fn syntax_faults(diagnostics: &Diagnostics) -> impl Iterator<Item = Fault> {
    diagnostics.errors().map(|diagnostic: &OxcDiagnostic| {
        // Of two places, such as a declaration and its repeat, the later one is at fault.
        let at = diagnostic.labels.iter().map(|label| label.offset()).max().unwrap_or(0);
        let help = diagnostic.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        Fault { at, message: format!("syntax error: {}{help}", diagnostic.message.trim_end_matches('.')) }
    })
}

fn refuse(source: &str, mut faults: Vec<Fault>) -> Result<()> {
    if faults.is_empty() {
        return Ok(());
    }
    faults.sort_by_key(|fault| fault.at);
    faults.dedup_by_key(|fault| fault.at);
    Err(report(source, &faults))
}

fn report(source: &str, faults: &[Fault]) -> Error {
    let describe = |fault: &Fault| {
        let line = 1 + source.bytes().take(fault.at as usize).filter(|byte| *byte == b'\n').count();
        source_map::with_line(&fault.message, source, line)
    };
    let listed: Vec<String> = faults.iter().take(MAX_FAULTS).map(describe).collect();
    let more = if faults.len() > MAX_FAULTS { "\nand more" } else { "" };
    error!(Invalid, "{}{more}", listed.join("\n"))
}
