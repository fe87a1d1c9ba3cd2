//! The folders of `src/` are those that `docs/architecture.md` lists, and imports only go down that list.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The text of each module, by its path below the crate, without its tests.
fn modules(folder: &Path, path: &[String], found: &mut BTreeMap<Vec<String>, String>) {
    for entry in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = entry.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if name == "mod" { path.to_vec() } else { [path, std::slice::from_ref(&name)].concat() };
        if entry.is_dir() && name != "rules" {
            modules(&entry, &own, found);
        } else if entry.is_file() && !matches!(name.as_str(), "lib" | "main") {
            found
                .insert(own, fs::read_to_string(entry).unwrap().split("#[cfg(test)]").next().unwrap().into());
        }
    }
}

/// Each module with those that it imports from.
fn imports() -> BTreeMap<Vec<String>, BTreeSet<Vec<String>>> {
    let mut all = BTreeMap::new();
    modules(&Path::new(ROOT).join("src"), &[], &mut all);
    let of = |own: &Vec<String>, text: &String| {
        let statements = text.split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap());
        let paths = statements.flat_map(|statement| {
            let (head, names) = statement.split_once("::{").unwrap_or((statement, "self"));
            names
                .split([',', '}'])
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(move |name| format!("{head}::{name}"))
        });
        let module = |path: String| {
            let mut parts = path.split("::").map(String::from);
            let mut path = match parts.next()?.as_str() {
                "crate" => Vec::new(),
                "super" => own[..own.len() - 1].to_vec(),
                "self" => own.clone(),
                _ => return None,
            };
            path.extend(parts);
            (1..=path.len()).rev().map(|length| path[..length].to_vec()).find(|it| all.contains_key(it))
        };
        paths.filter_map(module).collect()
    };
    all.iter().map(|(own, text)| (own.clone(), of(own, text))).collect()
}

#[test]
fn each_folder_is_documented_and_uses_only_those_below_it() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| `src/`"))
        .skip(2)
        .take_while(|line| !line.is_empty());
    let order: Vec<&str> =
        rows.map(|row| row.split('`').nth(1).unwrap().split(['/', '.']).next().unwrap()).collect();
    let imports = imports();
    assert_eq!(
        BTreeSet::from_iter(imports.keys().map(|path| path[0].as_str())),
        BTreeSet::from_iter(order.clone())
    );
    let row = |path: &[String]| order.iter().position(|folder| *folder == path[0]);
    for (own, others) in &imports {
        others.iter().for_each(|other| assert!(row(own) <= row(other), "{own:?} imports {other:?}"));
    }
}

#[test]
fn no_files_import_each_other_even_through_others() {
    let mut left = imports();
    while let Some(leaf) = left.iter().find(|(_, others)| others.iter().all(|it| !left.contains_key(it))) {
        left.remove(&leaf.0.clone());
    }
    while let Some(unused) =
        left.keys().find(|own| left.values().all(|others| !others.contains(*own))).cloned()
    {
        left.remove(&unused);
    }
    assert!(left.is_empty(), "{:?}", left.keys());
}
