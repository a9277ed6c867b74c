//! The ways in which known servers read a path, for the property test and for the fuzz target.

use percent_encoding::percent_decode_str;

pub const PREFIXES: [&str; 5] = ["", "/api", "/api/v2", "/a.b", "/x/y"];

fn decode(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

/// As Go's `path.Clean`, which Traefik's `sanitizePath` uses.
fn clean(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
        if segment == ".." { _ = kept.pop() } else { kept.push(segment) }
    }
    format!("/{}", kept.join("/"))
}

/// As the URL standard, which keeps empty segments and knows encoded dots.
fn as_whatwg(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path[1..].split(['/', '\\']) {
        match &*segment.to_lowercase().replace("%2e", ".") {
            "." => {}
            ".." => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    format!("/{}", kept.join("/"))
}

fn without_parameters(path: &str) -> String {
    path.split('/').map(|segment| segment.split(';').next().unwrap()).collect::<Vec<_>>().join("/")
}

pub fn readings(path: &str) -> Vec<String> {
    let as_browser = as_whatwg(path);
    let slashed = path.replace('\\', "/");
    let after_host =
        slashed.strip_prefix("//").map(|rest| rest.trim_start_matches('/').split_once('/').unwrap_or_default().1);
    let as_node = as_whatwg(&after_host.map_or(path.to_owned(), |rest| format!("/{rest}")));
    let as_traefik = clean(&decode(&path.replace("%2F", "%252F").replace("%2f", "%252F").replace("%3B", "%253B")));
    let as_tomcat = clean(&decode(&without_parameters(path)));
    let as_windows = clean(&decode(path).replace('\\', "/"));
    let behind_traefik = clean(&decode(&clean(path)));
    let plain = [path.to_owned(), decode(path), clean(path), clean(&decode(path)), clean(&decode(&decode(path)))];
    [decode(&as_browser), as_browser, as_node, as_traefik, as_tomcat, as_windows, behind_traefik]
        .into_iter()
        .chain(plain)
        .flat_map(|reading| [reading.to_lowercase(), reading.to_uppercase().to_lowercase(), reading])
        .collect()
}

/// The position in [`PREFIXES`] of the app that has this path.
pub fn owner(path: &str) -> usize {
    let holds = |&app: &usize| format!("{path}/").starts_with(&format!("{}/", PREFIXES[app]));
    (0..PREFIXES.len()).filter(holds).max_by_key(|&app| PREFIXES[app].len()).unwrap()
}
