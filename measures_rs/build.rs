//! Fingerprints the crate's sources, so that the pipeline can tell when they were edited.

use std::{fs, io, path::Path};

use xxhash_rust::xxh3::Xxh3;

/// Comments, indentation and line endings change no result.
fn code(line: &str) -> Option<&str> {
    let code = match line.split_once("//") {
        Some((before, _)) if !before.contains('"') => before,
        _ => line,
    };
    Some(code.trim()).filter(|code| !code.is_empty())
}

fn absorb(digest: &mut Xxh3, name: &str) -> io::Result<()> {
    if Path::new(name).is_dir() {
        let mut children = fs::read_dir(name)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<io::Result<Vec<_>>>()?;
        children.sort();
        for child in children {
            absorb(digest, &format!("{name}/{child}"))?;
        }
    } else if name.ends_with(".rs") || name.ends_with(".toml") {
        let source = fs::read_to_string(name)?;
        let text = source
            .lines()
            .filter_map(code)
            .collect::<Vec<_>>()
            .join("\n");
        digest.update(format!("{name}\0{text}\0").as_bytes());
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut digest = Xxh3::new();
    for name in ["Cargo.toml", "build.rs", "src"] {
        println!("cargo::rerun-if-changed={name}");
        absorb(&mut digest, name)?;
    }
    let fingerprint = digest.digest128();
    println!("cargo::rustc-env=SOURCE_FINGERPRINT={fingerprint:032x}");
    Ok(())
}
