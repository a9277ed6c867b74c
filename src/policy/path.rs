//! Decisions by path, made so that Traefik, doorstep and the app cannot disagree.
//!
//! Servers decode and normalise a path in different ways and orders. Each result is a "reading" here. A path decides
//! something only if all of its readings decide alike.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

/// Two readings of a path lead to different decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ambiguous;

/// Plain paths with no final slash, each with a value. The empty path stands for the whole site.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prefixes<T> {
    values: BTreeMap<Vec<u8>, T>,
    /// Each prefix as it was written, by its lower case.
    by_lower_case: BTreeMap<Vec<u8>, Vec<u8>>,
    has_upper_case: bool,
    /// The length of the longest prefix, beyond which no path is searched.
    max_length: usize,
}

impl<T, P: AsRef<str>> FromIterator<(P, T)> for Prefixes<T> {
    fn from_iter<I: IntoIterator<Item = (P, T)>>(entries: I) -> Self {
        let entry = |(prefix, value): (P, T)| (prefix.as_ref().trim_end_matches('/').into(), value);
        let values: BTreeMap<Vec<u8>, T> = entries.into_iter().map(entry).collect();
        Self {
            by_lower_case: values.keys().map(|prefix| (prefix.to_ascii_lowercase(), prefix.clone())).collect(),
            has_upper_case: values.keys().flatten().any(u8::is_ascii_uppercase),
            max_length: values.keys().map(Vec::len).max().unwrap_or(0),
            values,
        }
    }
}

/// The longest key that is a prefix of `path` in whole segments, as its length and its value.
fn longest<'m, V>(map: &'m BTreeMap<Vec<u8>, V>, path: &[u8], max_length: usize) -> Option<(usize, &'m V)> {
    let is_boundary = |&end: &usize| end == 0 || path.get(end).is_none_or(|&byte| byte == b'/');
    let ends = (0..=path.len().min(max_length)).rev().filter(is_boundary);
    ends.filter_map(|end| Some((end, map.get(&path[..end])?))).next()
}

impl<T: PartialEq> Prefixes<T> {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    fn longest(&self, path: &[u8]) -> Option<(usize, &T)> {
        longest(&self.values, path, self.max_length)
    }

    /// Whether a server that ignores letter case would find a longer prefix, which has another value.
    fn depends_on_case(&self, path: &[u8]) -> bool {
        let start = &path[..path.len().min(self.max_length + 1)];
        if !self.has_upper_case && !start.iter().any(u8::is_ascii_uppercase) {
            return false;
        }
        longest(&self.by_lower_case, &start.to_ascii_lowercase(), self.max_length).is_some_and(|(length, prefix)| {
            self.longest(path).is_none_or(|(exact, value)| exact != length && *value != self.values[prefix])
        })
    }

    /// In any letter case.
    fn any_starts_with(&self, start: &[u8]) -> bool {
        let start = start[..start.len().min(self.max_length + 1)].to_ascii_lowercase();
        let next = self.by_lower_case.range::<[u8], _>((Included(&start[..]), Unbounded)).next();
        next.is_some_and(|(prefix, _)| prefix.starts_with(&start))
    }
}

/// The value of the longest prefix of `path`, in whole segments, if every reading of the path has that same prefix.
pub fn choose<'p, T: PartialEq>(path: &str, prefixes: &'p Prefixes<T>) -> Result<Option<&'p T>, Ambiguous> {
    choose_unless(path.as_bytes(), prefixes, |reading| prefixes.depends_on_case(reading))
}

/// Whether the path is under one of the open paths. In another letter case it just needs the login.
pub fn is_open(path: &str, open_paths: &Prefixes<()>) -> Result<bool, Ambiguous> {
    Ok(!open_paths.is_empty() && choose_unless(path.as_bytes(), open_paths, |_| false)?.is_some())
}

fn choose_unless<'p, T: PartialEq>(
    path: &[u8],
    prefixes: &'p Prefixes<T>,
    is_in_doubt: impl Fn(&[u8]) -> bool,
) -> Result<Option<&'p T>, Ambiguous> {
    let chosen = prefixes.longest(path);
    if prefixes.max_length > 0 && is_in_doubt(path) {
        return Err(Ambiguous);
    }
    if let Some(odd) = first_oddity(path).filter(|_| prefixes.max_length > 0)
        // Without dot segments, every reading keeps the bytes before the first odd one.
        && (prefixes.any_starts_with(&path[..odd]) || has_dots(path))
    {
        let prefix = chosen.map(|(length, _)| &path[..length]);
        let agrees = |reading: &[u8]| {
            prefixes.longest(reading).map(|(length, _)| &reading[..length]) == prefix
                && prefix.is_none_or(|prefix| prefix.is_empty() || !climbs_out(&reading[prefix.len()..]))
                && !is_in_doubt(reading)
        };
        if !all_readings(path, agrees) {
            return Err(Ambiguous);
        }
    }
    Ok(chosen.map(|(_, value)| value))
}

/// Whether `path` is `prefix` or lies below it, as both are written.
pub fn is_under(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether any reading of the path starts with `//`, which a URL parser takes for the start of a host name.
pub fn may_name_host(path: &str) -> bool {
    let path = path.as_bytes();
    first_oddity(path).is_some_and(|odd| odd == 1 || has_dots(path))
        && !all_readings(path, |reading| !reading.starts_with(b"//"))
}

/// Whether any reading of the path has the segment `.` or `..`.
pub fn has_dot_segment(path: &str) -> bool {
    has_dots(path.as_bytes())
}

fn has_dots(path: &[u8]) -> bool {
    // Nothing ordinary is encoded this many times over, and decoding it all would take quadratic time.
    const MAX_DECODINGS: usize = 8;
    let is_dots = |segment| matches!(without_parameters(segment), b"." | b"..");
    let mut decodings = std::iter::successors(Some(path.to_vec()), |path| {
        path.contains(&b'%').then(|| decode(path, |_| true)).filter(|decoded| decoded != path)
    });
    let last = remove_tabs_and_line_ends(&decodings.by_ref().take(MAX_DECODINGS).last().unwrap_or_default());
    decodings.next().is_some() || last.split(|byte| b"/\\".contains(byte)).any(is_dots)
}

/// The position of the first byte that some reading may change.
fn first_oddity(path: &[u8]) -> Option<usize> {
    (0..path.len()).find(|&at| match path[at] {
        b'%' | b'\\' | b';' | 0x80.. => true,
        b'/' | b'.' => at > 0 && path[at - 1] == b'/',
        _ => false,
    })
}

type Step = fn(&[u8]) -> Vec<u8>;

/// The steps that a server may take, in any order and more than once.
const STEPS: [Step; 11] = [
    |path| decode(path, |byte| byte == b'/'),
    |path| decode(path, |byte| byte == b'\\'),
    |path| decode(path, |byte| SEGMENT_ENDS.contains(&byte)),
    |path| decode(path, |byte| !b"/\\".contains(&byte) && !SEGMENT_ENDS.contains(&byte)),
    |path| path.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect(),
    |path| segments(path).map(without_parameters).collect::<Vec<_>>().join(&b'/'),
    merge_slashes,
    remove_dot_segments,
    remove_host,
    remove_tabs_and_line_ends,
    fold_to_ascii,
];

/// Whether `holds` is true of every reading. A path with more readings than are worth trying is in doubt, and fails.
fn all_readings(path: &[u8], holds: impl Fn(&[u8]) -> bool) -> bool {
    const MAX_BYTES: usize = 256 << 10;
    const BYTES_PER_READING: usize = 512;
    let (mut seen, mut waiting, mut spent) = (BTreeSet::from([path.to_vec()]), vec![path.to_vec()], 0);
    while let Some(reading) = waiting.pop() {
        spent += reading.len() + BYTES_PER_READING;
        if spent > MAX_BYTES || !holds(&reading) {
            return false;
        }
        let next = STEPS.iter().map(|step| step(&reading));
        waiting.extend(next.filter(|next| *next != reading && seen.insert(next.clone())));
    }
    true
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

/// Decodes the escapes of those bytes that pass `is_wanted`.
fn decode(path: &[u8], is_wanted: impl Fn(u8) -> bool) -> Vec<u8> {
    let escape = |rest: &[u8]| match *rest {
        [b'%', high, low, ..] => Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8),
        _ => None,
    };
    let mut decoded = Vec::with_capacity(path.len());
    let mut at = 0;
    while at < path.len() {
        let escaped = escape(&path[at..]).filter(|&byte| is_wanted(byte));
        decoded.push(escaped.unwrap_or(path[at]));
        at += if escaped.is_some() { 3 } else { 1 };
    }
    decoded
}

/// Java's servers drop a segment's `;` parameters. The other bytes end a path that is parsed again after decoding.
const SEGMENT_ENDS: &[u8] = b";?#\0";

fn without_parameters(segment: &[u8]) -> &[u8] {
    segment.split(|byte| SEGMENT_ENDS.contains(byte)).next().unwrap_or_default()
}

fn merge_slashes(path: &[u8]) -> Vec<u8> {
    let mut merged = path.to_vec();
    merged.dedup_by(|one, other| *one == b'/' && *other == b'/');
    merged
}

fn remove_dot_segments(path: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for segment in segments(path).skip(1) {
        match segment {
            b"." => {}
            b".." => kept.truncate(kept.len().saturating_sub(1)),
            _ => kept.push(segment),
        }
    }
    [b"/", &kept.join(&b'/')[..]].concat()
}

/// A URL parser reads `//name/rest` as a host and the path `/rest`.
fn remove_host(path: &[u8]) -> Vec<u8> {
    let slashes = path.iter().take_while(|&&byte| byte == b'/').count();
    let rest = memchr::memchr(b'/', &path[slashes..]).filter(|_| slashes > 1).map(|end| &path[slashes + end..]);
    rest.unwrap_or(path).to_vec()
}

/// A URL parser drops them, also from a path that was decoded before.
fn remove_tabs_and_line_ends(path: &[u8]) -> Vec<u8> {
    path.iter().copied().filter(|byte| !b"\t\r\n".contains(byte)).collect()
}

/// Unicode's rules for letter case take these four letters for ASCII ones.
fn fold_to_ascii(path: &[u8]) -> Vec<u8> {
    let fold = |letter| match letter {
        '\u{130}' | '\u{131}' => 'i',
        '\u{17F}' => 's',
        '\u{212A}' => 'k',
        other => other,
    };
    let mut folded = Vec::with_capacity(path.len());
    for chunk in path.utf8_chunks() {
        folded
            .extend(chunk.valid().chars().map(fold).collect::<String>().bytes().chain(chunk.invalid().iter().copied()));
    }
    folded
}

/// Whether `..` leads above the start of `rest`, even if the path comes back. It would not once its prefix is stripped.
fn climbs_out(rest: &[u8]) -> bool {
    let step = |depth: usize, segment: &[u8]| match segment {
        b"." => Some(depth),
        b".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    };
    segments(rest).skip(1).try_fold(0, step).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(path: &str, prefixes: &[&'static str]) -> Result<Option<&'static str>, Ambiguous> {
        choose(path, &prefixes.iter().map(|&prefix| (prefix, prefix)).collect()).map(Option::<&_>::copied)
    }

    const SITE: [&str; 3] = ["", "/api", "/api/v2"];

    #[test]
    fn the_longest_prefix_wins_in_whole_segments() {
        let cases = [("/", ""), ("*", ""), ("/apix", ""), ("/APIx", ""), ("/api", "/api"), ("/api/", "/api")];
        for (path, prefix) in cases.into_iter().chain([("/api/v22", "/api"), ("/api/v2/x", "/api/v2")]) {
            assert_eq!(chosen(path, &SITE), Ok(Some(prefix)), "{path}");
        }
        assert_eq!(chosen("/other", &["/api"]), Ok(None));
    }

    #[test]
    fn an_odd_path_passes_where_no_reading_changes_the_choice() {
        for path in
            ["/api/a%2Fb", "/api//x", "/api/x;y=1", "/api/a/../b", "/api/./x", "/api/a\\b", "/api/.git", "/api/%"]
        {
            assert_eq!(chosen(path, &SITE), Ok(Some("/api")), "{path}");
        }
        for path in ["/a/../b", "/../b", "//b", "/%C3%A4", "/a%20b", "/x/api%2Fv2", "/.well-known/x"] {
            assert_eq!(chosen(path, &SITE), Ok(Some("")), "{path}");
        }
        assert_eq!(chosen("/a/%2e%2e/..;/\\", &[""]), Ok(Some("")));
        let long = format!("/api/img/{}", "a%2Fb;c//d\\e%253B".repeat(3000));
        assert_eq!(chosen(&long, &SITE), Ok(Some("/api")));
    }

    #[test]
    fn a_path_that_some_reading_takes_elsewhere_is_ambiguous() {
        let paths = "/api/.. /api/../x /x/../api /./api //api /api%2Fx /%61pi /api;x /api\\x /api%5cx /api/%2e%2E/x \
            /api/..;/x /api/..%2Fx /api//../x /api/a%2Fb/../../x /api//v2 /api/v2;x/y /api/%252e%252e/x /;/api //host/api /\\/host/api \
            /api/../api/x /api/..%3F /x%2Fy/../api /x/y/..%5c../api";
        for path in paths.split_whitespace() {
            assert_eq!(chosen(path, &SITE), Err(Ambiguous), "{path}");
        }
        assert_eq!(chosen("/x/../api", &["/api"]), Err(Ambiguous));
        assert_eq!(chosen(&format!("/%{}2F", "25".repeat(30_000)), &SITE), Err(Ambiguous));
    }

    #[test]
    fn letter_case_is_a_reading() {
        for path in ["/API", "/Api/x", "/api/V2", "/%41pi", "/AP%49", "/ap%C4%B1", "/apı/x", "/x/../API", "//API"] {
            assert_eq!(chosen(path, &SITE), Err(Ambiguous), "{path}");
        }
        assert_eq!(chosen("/wiki/x", &["", "/Wiki"]), Err(Ambiguous));
        for (path, prefix) in [("/Wiki/X", "/Wiki"), ("/wiki/X", "/wiki"), ("/OTHER/wiki", ""), ("/Ä", "")] {
            assert_eq!(chosen(path, &["", "/Wiki", "/wiki"]), Ok(Some(prefix)), "{path}");
        }
        let open = [("/hook", ())].into_iter().collect();
        assert_eq!(["/hook/A", "/HOOK"].map(|path| is_open(path, &open)), [Ok(true), Ok(false)]);
    }

    #[test]
    fn a_path_names_a_host_if_any_reading_starts_with_two_slashes() {
        for path in ["//x/admin", "/\\x/admin", "/%2Fx", "/%5cx", "/;a/x", "/.//x", "/a/..//x", "/%09/x", "/%252f"] {
            assert!(may_name_host(path), "{path}");
        }
        for path in ["", "/", "/a//b", "/a%2Fb", "/%C3%A4/x", "/.git/x", "/a/../b"] {
            assert!(!may_name_host(path), "{path}");
        }
    }

    #[test]
    fn dot_segments_are_found_in_any_encoding() {
        for path in
            ["/.", "/a/../b", "/%2e/", "/a%2F.%2E%2fb", "/a\\..\\b", "/..;x/", "/%252e%252e/", "/..%00", "/.%09./"]
        {
            assert!(has_dot_segment(path), "{path}");
        }
        for path in ["/", "/a..b", "/.git/x", "/...", "/a%2Fb", "/a;../b", "/100%25"] {
            assert!(!has_dot_segment(path), "{path}");
        }
    }
}
