//! Compares a build with the files in this folder. The tests of both programs include it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub type Lines = BTreeSet<String>;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}

#[track_caller]
pub fn assert_keeps_list(name: &str, current: Lines) {
    let path = fixture(&format!("lists/{name}.txt"));
    let released: Lines = fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
    let missing: Vec<_> = released.difference(&current).collect();
    assert!(missing.is_empty(), "released, but gone from {name}: {missing:#?}");
    if std::env::var_os("DOORSTEP_RECORD").is_some() {
        let shown = names_in_the_docs();
        let recorded = current.iter().filter(|line| shown.contains(last_name(line)));
        fs::write(path, recorded.map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    } else {
        assert!(!released.is_empty(), "{name} is empty");
    }
}

/// Each word of the docs that is in code quotes or in a code block.
fn names_in_the_docs() -> Lines {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(top.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain([top.join("README.md")]).filter(|page| page.extension().is_some_and(|it| it == "md"));
    let text: String = pages.map(|page| fs::read_to_string(page).unwrap()).collect();
    let code = text.split('`').skip(1).step_by(2);
    code.flat_map(|code| code.split(|c| !is_in_name(c)))
        .map(|word| word.trim_start_matches("doorstep_").into())
        .collect()
}

/// The flag, value, field or metric that a line of a list is about.
fn last_name(line: &str) -> &str {
    let line = line.split(':').next().unwrap();
    let line = [" gauge", " counter", " histogram"].iter().fold(line, |line, kind| line.trim_end_matches(kind));
    // The values of these labels come from the test, or are the histogram's buckets.
    let line = [" app=", " le="].iter().fold(line, |line, label| line.split(label).next().unwrap());
    line.split(|c| !is_in_name(c)).rfind(|word| !word.is_empty()).unwrap_or_default().trim_start_matches("doorstep_")
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// A line for each field, such as `status.apps[].name`, and one more with its type unless it is null.
pub fn json_fields(path: &str, value: &Value) -> Lines {
    let (kind, mut lines) = match value {
        Value::Null => return [path.to_owned()].into(),
        Value::Bool(_) => ("boolean", Lines::new()),
        Value::Number(_) => ("number", Lines::new()),
        Value::String(_) => ("string", Lines::new()),
        Value::Array(items) => {
            ("array", items.iter().flat_map(|item| json_fields(&format!("{path}[]"), item)).collect())
        }
        Value::Object(fields) => {
            ("object", fields.iter().flat_map(|(name, field)| json_fields(&format!("{path}.{name}"), field)).collect())
        }
    };
    lines.extend([path.to_owned(), format!("{path}: {kind}")]);
    lines
}

/// A line for each command, flag and listed value. `help` returns the output of `COMMAND -h`.
pub fn commands_and_flags(help: impl Fn(&str) -> String) -> Lines {
    let overview = help("");
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let listed = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let mut lines = Lines::new();
    // `man` is hidden, but the packages are built with it.
    for command in listed.filter(|command| *command != "help").chain(["", "man"]) {
        let mut entries = vec![String::new()];
        for line in help(command).lines() {
            if line.starts_with("  -") || line.starts_with("      --") {
                entries.push(String::new());
            }
            *entries.last_mut().unwrap() += &format!("{} ", line.trim());
        }
        for entry in entries {
            let flags = entry.split(' ').take_while(|word| word.starts_with('-'));
            let flags: Vec<_> = flags.map(|flag| flag.trim_end_matches([',', '.'])).collect();
            let values = entry.split_once("[possible values: ").and_then(|(_, rest)| rest.split_once(']'));
            let values = values.into_iter().flat_map(|(values, _)| values.split(", "));
            let values = values.map(|value| format!("{} {value}", flags.last().unwrap_or(&"ARGUMENT")));
            let words = flags.iter().map(|flag| flag.to_string()).chain(values);
            lines.extend(words.map(|words| format!("{command} {words}").trim().to_owned()));
        }
    }
    lines
}
