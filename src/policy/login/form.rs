//! What the sign-in form posts.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::policy::path::{has_dot_segment, is_under, may_name_host};

/// Room for the longest name, password and return address, with every byte escaped.
pub const MAX_FORM_BYTES: usize = 16 << 10;
const MAX_RETURN_BYTES: usize = 4 << 10;
/// Browsers drop a space, and read a backslash as a slash.
const UNSAFE_IN_LOCATION: &AsciiSet = &CONTROLS.add(b' ').add(b'\\').add(b'#');

pub struct Form {
    pub name: String,
    pub password: String,
    /// Where to go after the sign-in. It is not checked yet.
    pub next: String,
}

impl Form {
    /// `None` if it is too large, or lacks a field.
    pub fn parse(body: &[u8]) -> Option<Self> {
        if body.len() > MAX_FORM_BYTES {
            return None;
        }
        let field = |wanted| form_urlencoded::parse(body).find(|(name, _)| name == wanted).map(|(_, value)| value);
        Some(Self {
            // A phone's keyboard adds a space after a word that it completes.
            name: field("username")?.trim().to_owned(),
            password: field("password")?.into_owned(),
            next: field("next").unwrap_or_default().into_owned(),
        })
    }
}

/// `next` as a target to return to, if it is certain to stay within the app at `base`.
pub fn return_target(next: &str, base: &str) -> Option<String> {
    let target = utf8_percent_encode(next, UNSAFE_IN_LOCATION).to_string();
    let path = target.split('?').next().unwrap_or_default();
    let stays = target.len() <= MAX_RETURN_BYTES
        && path.starts_with('/')
        && is_under(path, base)
        && !has_dot_segment(path)
        && !may_name_host(path);
    stays.then_some(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_return_address_leaves_the_app() {
        let foreign =
            ["", "https://evil.example", "//evil.example", "/\\evil.example", "/\t/evil.example", "/.//evil", "x"];
        for next in foreign.into_iter().chain([&*"/a".repeat(3000)]) {
            assert_eq!(return_target(next, ""), None, "{next}");
        }
        for (next, target) in [("/b", ""), ("/a/../b", ""), ("/a?x=//y", "/a?x=//y"), ("/a/é\r\n", "/a/%C3%A9%0D%0A")]
        {
            assert_eq!(return_target(next, "/a").unwrap_or_default(), target);
        }
    }
}
