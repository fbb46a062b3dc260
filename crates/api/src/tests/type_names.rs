//! Checks that no two types in the product's crates have the same name.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// These names stand for the same role in each kind or command.
const SHARED_ROLES: [&str; 5] = ["Snapshot", "Planner", "Draft", "Member", "Args"];
/// These names stand for the same role in each of the api crate's kind modules.
const ROLES_IN_API: [&str; 3] = ["Spec", "Status", "UpdateStrategy"];
/// Files and folders of these names are no part of the product, or mirror the type names of another program.
const SKIPPED: [&str; 6] = ["simulation", "tests", "testing", "examples", "target", "wire"];

fn rust_files(path: &Path) -> Vec<PathBuf> {
    let stem = path.file_stem().unwrap().to_string_lossy();
    if SKIPPED.contains(&&*stem) || stem.ends_with("_tests") {
        Vec::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| rust_files(&entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then(|| path.to_owned()))
    }
}

/// Returns the types that a file declares at its top level, which rustfmt leaves unindented.
fn declared_types(source: &str) -> impl Iterator<Item = &str> {
    source.lines().filter(|line| !line.starts_with(' ')).filter_map(|line| {
        let mut words = line.split(' ').skip_while(|word| word.starts_with("pub"));
        words.next().filter(|keyword| ["struct", "enum", "trait", "type"].contains(keyword))?;
        words.next()?.split(|c: char| !c.is_alphanumeric()).next()
    })
}

/// Lists each name that is declared more than once, with its files. A source is a path and that file's text.
fn repeated_names(sources: &[(String, String)]) -> Vec<String> {
    let mut files: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (path, source) in sources {
        declared_types(source).for_each(|name| files.entry(name).or_default().push(path));
    }
    let is_allowed = |name: &str, paths: &[&str]| {
        let mut crates: Vec<_> = paths.iter().map(|path| path.split("/src/").next()).collect();
        crates.sort_unstable();
        crates.dedup();
        SHARED_ROLES.contains(&name)
            || (ROLES_IN_API.contains(&name) && crates == [Some("api")])
            // Each program has one command line.
            || (name == "Flags" && crates.len() == paths.len())
    };
    files.retain(|name, paths| paths.len() > 1 && !is_allowed(name, paths));
    files.iter().map(|(name, paths)| format!("{name}: {}", paths.join(", "))).collect()
}

#[test]
fn a_name_may_repeat_only_for_the_same_role() {
    let source = "pub(crate) struct Entry<V>(V);\nenum Draft {}\npub struct Status;\n    type Object = u8;";
    let in_both = |paths: [&str; 2]| repeated_names(&paths.map(|path| (path.into(), source.into())));
    assert_eq!(in_both(["api/src/a.rs", "api/src/b.rs"]), ["Entry: api/src/a.rs, api/src/b.rs"]);
    assert_eq!(in_both(["api/src/a.rs", "cli/src/b.rs"])[1], "Status: api/src/a.rs, cli/src/b.rs");
}

#[test]
fn no_two_types_share_a_name() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let read = |path: &PathBuf| {
        (path.strip_prefix(crates).unwrap().display().to_string(), fs::read_to_string(path).unwrap())
    };
    let mut sources: Vec<_> = rust_files(crates).iter().map(read).collect();
    sources.sort();
    assert!(sources.iter().any(|(path, _)| path == "runtime/src/lib.rs"));
    let repeated = repeated_names(&sources);
    assert!(repeated.is_empty(), "rename these types to say what each is:\n{}", repeated.join("\n"));
}
