//! `cargo xtask generate` writes the files that derive from the Rust types. `--check` only says which are stale.

mod pi;

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use fabric_api::generate;

fn generated_files() -> Vec<(&'static str, String)> {
    vec![
        ("schema/fabric.d.ts", generate::declarations()),
        ("schema/fabric.schema.json", format!("{:#}\n", generate::settings_schema())),
        ("docs/api.md", generate::api_reference()),
        ("docs/settings-reference.md", generate::settings_reference()),
        ("pi/wire.ts", pi::wire_types()),
        ("pi/tool.json", pi::tool()),
    ]
}

fn main() -> std::io::Result<ExitCode> {
    let check = match std::env::args().skip(1).collect::<Vec<_>>().join(" ").as_str() {
        "generate" => false,
        "generate --check" => true,
        _ => {
            eprintln!("usage: cargo xtask generate [--check]");
            return Ok(ExitCode::from(2));
        }
    };
    let mut status = ExitCode::SUCCESS;
    for (name, content) in generated_files() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(name);
        if fs::read_to_string(&path).is_ok_and(|current| current == content) {
            continue;
        }
        if check {
            eprintln!("{name} is stale; run `cargo xtask generate`");
            status = ExitCode::FAILURE;
        } else {
            fs::write(&path, content)?;
            println!("wrote {name}");
        }
    }
    Ok(status)
}
