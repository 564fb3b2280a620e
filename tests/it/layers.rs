//! The shape of the source: imports point one way, and only a platform's folder knows its name.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::kit::files_under;

/// A module may use only those after it, so there can be no circle.
const TOP_DOWN: &str = "cli daemon web mcp replay server api \
    follow turn sync erase prompt recall history accounts \
    config postgres openclaw media files transcript platforms http cache \
    metrics recent roster board shelf disk blocking clock core error";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each file of a module, without its comments and its tests.
fn code_of(module: &str) -> Vec<(PathBuf, String)> {
    let is_product = |path: &PathBuf| {
        path.extension().is_some_and(|end| end == "rs")
            && !["tests.rs", "week.rs", "fake.rs"]
                .iter()
                .any(|name| path.ends_with(name))
    };
    let paths = files_under(&root().join(module))
        .into_iter()
        .chain([root().join(format!("{module}.rs"))]);
    let read = |path: PathBuf| {
        let text = fs::read_to_string(&path).ok()?;
        let product = text.split("#[cfg(test)]\nmod tests {").next()?;
        Some((
            path,
            product
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect::<Vec<_>>()
                .join("\n"),
        ))
    };
    paths.filter(is_product).filter_map(read).collect()
}

/// The first name of each path that starts at the crate's root.
fn imports(code: &str) -> BTreeSet<String> {
    let first_name = |path: &str| {
        path.trim_start()
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect::<String>()
    };
    let mut names = BTreeSet::new();
    for rest in code.split("crate::").skip(1) {
        names.insert(first_name(rest));
        let mut depth = 0;
        for (at, letter) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            match letter {
                '{' => depth += 1,
                '}' => depth -= 1,
                _ => {}
            }
            match (depth, letter) {
                (0, _) => break,
                (1, '{' | ',') => _ = names.insert(first_name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.remove("");
    names
}

#[test]
fn imports_point_down_the_layers() {
    let layers: Vec<&str> = TOP_DOWN.split_whitespace().collect();
    for entry in fs::read_dir(root()).unwrap() {
        let module = entry
            .unwrap()
            .path()
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned();
        if ["lib", "main", "fuzzing", "simulation"].contains(&module.as_str()) {
            continue;
        }
        let layer = layers
            .iter()
            .position(|name| *name == module)
            .unwrap_or_else(|| panic!("{module} has no layer"));
        for (path, code) in code_of(&module) {
            for name in imports(&code) {
                assert!(
                    layers[layer..].contains(&name.as_str()),
                    "{} uses {name}",
                    path.display()
                );
            }
        }
    }
    assert_eq!(
        imports("use crate::{a::{b, c}, d};\nlet x = crate::e::f();"),
        ["a", "d", "e"].map(String::from).into()
    );
}

#[test]
fn the_core_does_no_io_and_reads_no_clock() {
    // A module of `std` may stand anywhere in a `use`, such as `use std::{borrow::Cow, fs};`.
    let in_std = r"std::(\{[^;]*?\b)?(fs|io|net|env|thread|process|path)\b";
    let impure = Regex::new(&format!(r"tokio|{in_std}|::now\(\)|fastrand")).unwrap();
    assert!(impure.is_match("use std::{\n    borrow::Cow,\n    fs,\n};"));
    for (path, code) in code_of("core") {
        assert_eq!(
            impure.find(&code).map(|found| found.as_str()),
            None,
            "{}",
            path.display()
        );
    }
}

#[test]
fn only_a_platforms_own_folder_knows_its_name() {
    let name = Regex::new("(?i)slack|discord|matrix").unwrap();
    // The command line's help has examples.
    for module in TOP_DOWN
        .split_whitespace()
        .filter(|module| !["cli", "platforms"].contains(module))
        .chain(["platforms/adapter"])
    {
        for (path, code) in code_of(module) {
            assert_eq!(
                name.find(&code).map(|found| found.as_str()),
                None,
                "{}",
                path.display()
            );
        }
    }
}

#[test]
fn only_the_folders_own_module_knows_the_folders_layout() {
    let of_the_folder = Regex::new(r"\bFolderLog\b|hold_still|locks/").unwrap();
    let opens_a_file = Regex::new(r"OpenOptions|File::open\(|fs::(read|write|rename)").unwrap();
    for module in ["transcript", "history", "erase", "api"] {
        for (path, code) in code_of(module) {
            // History reads OpenClaw's files.
            let may_open = path.ends_with("lines.rs");
            let is_inside = path.starts_with(root().join("transcript/folder"));
            let is_clean =
                !of_the_folder.is_match(&code) && (may_open || !opens_a_file.is_match(&code));
            assert!(is_inside || is_clean, "{}", path.display());
        }
    }
}

#[test]
fn sessions_are_worked_on_without_paths_offsets_or_inodes() {
    let of_a_file =
        Regex::new(r"\b(Span|Stamp|PathBuf|File|fs)\b|\.folder\(\)|disk::|inode").unwrap();
    assert!(of_a_file.is_match("store.folder().join(name)"));
    for module in ["core", "sync", "turn", "follow"] {
        for (path, code) in code_of(module) {
            let found = of_a_file.find(&code).map(|found| found.as_str());
            assert_eq!(found, None, "{}", path.display());
        }
    }
}

#[test]
fn no_two_types_share_a_name_but_the_platforms_counterparts() {
    let definition = Regex::new(r"(?m)^(?:pub\S* )?(?:struct|enum|trait|type) (\w+)").unwrap();
    let platform_of = |path: &Path| {
        let folder = path
            .strip_prefix(root().join("platforms"))
            .ok()?
            .iter()
            .next()?;
        (folder != "adapter").then(|| folder.to_owned())
    };
    let mut homes = BTreeMap::new();
    for (path, code) in TOP_DOWN.split_whitespace().flat_map(code_of) {
        for found in definition.captures_iter(&code) {
            let Some(other) = homes.insert(found[1].to_owned(), path.clone()) else {
                continue;
            };
            let platforms = platform_of(&path).zip(platform_of(&other));
            let are_counterparts = platforms.is_some_and(|(one, other)| one != other);
            assert!(
                are_counterparts,
                "{} is in {path:?} and {other:?}",
                &found[1]
            );
        }
    }
    assert!(homes.contains_key("SessionState"));
}
