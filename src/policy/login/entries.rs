//! The format of `auth.users_file` and `auth.tokens_file`: one `name:hash` a line.

use std::collections::HashMap;

use data_encoding::{BASE64, HEXLOWER_PERMISSIVE};
use ring::digest::{SHA256, digest};

use crate::text::{Fault, shell_word};

/// As in `htpasswd`.
const MAX_NAME_BYTES: usize = 255;
/// The range of `htpasswd -C`. At 17, one check already takes a Pi many seconds.
const COSTS: std::ops::RangeInclusive<u32> = 4..=17;
const TOKEN_HASH: &str = "sha256:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    User,
    Token,
}

impl Kind {
    /// Also the name of the command that keeps such a file.
    pub fn noun(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Token => "token",
        }
    }

    pub fn other(self) -> Self {
        if self == Self::User { Self::Token } else { Self::User }
    }
}

pub type TokenDigest = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Hash {
    Bcrypt {
        text: String,
        cost: u32,
    },
    /// htpasswd's default, which is based on MD5.
    Apr1(String),
    /// `{SHA}`, which has no salt.
    Sha1([u8; 20]),
    /// A token is random and long, so a fast hash protects it.
    Sha256(TokenDigest),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub name: String,
    pub hash: Hash,
}

impl Hash {
    /// Whether whoever reads the file can try passwords much faster than against bcrypt.
    pub fn is_weak(&self) -> bool {
        matches!(self, Self::Apr1(_) | Self::Sha1(_))
    }
}

impl Entry {
    /// It changes with the name or the hash, and reveals neither.
    pub(super) fn digest(&self) -> String {
        let hash = match &self.hash {
            Hash::Bcrypt { text, .. } | Hash::Apr1(text) => text.as_bytes(),
            Hash::Sha1(bytes) => bytes,
            Hash::Sha256(bytes) => bytes,
        };
        HEXLOWER_PERMISSIVE.encode(&token_digest(&[self.name.as_bytes(), b":", hash].concat()))
    }
}

/// What a file holds. A line with a fault admits nobody, and leaves the other lines in effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entries {
    pub valid: Vec<Entry>,
    /// The first line with a fault, counted from 1. The fault quotes nothing that could be a password.
    pub fault: Option<(usize, Fault)>,
    /// The first line that does not even look like an entry.
    pub stray_line: Option<usize>,
    /// The file has no valid entry, and a line that does not even look like one.
    pub is_other_format: bool,
}

pub fn token_digest(token: &[u8]) -> TokenDigest {
    digest(&SHA256, token).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// The hash of a token, as the file has it.
pub fn token_hash(token: &str) -> String {
    format!("{TOKEN_HASH}{}", HEXLOWER_PERMISSIVE.encode(&token_digest(token.as_bytes())))
}

/// Whether a name survives in a file, in Basic credentials and in a header.
pub fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.trim() == name
        && !name.starts_with('#')
        && !name.contains(|c: char| c == ':' || c.is_control())
}

/// A line's name and what follows it, if it has the form of an entry.
pub fn split_line(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_once(':')?;
    is_valid_name(name.trim()).then(|| (name.trim(), rest.trim()))
}

pub fn parse(kind: Kind, text: &str) -> Entries {
    let lines =
        || (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let mut counts = HashMap::<_, usize>::new();
    for (name, _) in lines().filter_map(|(_, line)| split_line(line)) {
        *counts.entry(name).or_default() += 1;
    }
    let mut entries = Entries::default();
    for (number, line) in lines() {
        match parse_entry(kind, line, &counts) {
            Ok(entry) => entries.valid.push(entry),
            Err(fault) => _ = entries.fault.get_or_insert((number, fault)),
        }
    }
    entries.stray_line = lines().find(|(_, line)| split_line(line).is_none()).map(|(number, _)| number);
    entries.is_other_format = entries.valid.is_empty() && entries.stray_line.is_some();
    entries
}

fn parse_entry(kind: Kind, line: &str, counts: &HashMap<&str, usize>) -> Result<Entry, Fault> {
    let noun = kind.noun();
    let Some((name, rest)) = split_line(line) else {
        return Err(Fault::new("this line is not NAME:HASH", format!("remove it, and use `doorstep {noun} add`")));
    };
    if name.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Fault::new(
            "the name on this line is not UTF-8 text",
            "save the file as UTF-8, or remove the line",
        ));
    }
    if counts[name] > 1 {
        return Err(Fault::new(format!("the {noun} `{name}` is on several lines"), "keep one of them"));
    }
    let hash = match kind {
        Kind::User => password_hash(name, rest),
        Kind::Token => stored_token(name, rest),
    };
    Ok(Entry { name: name.to_owned(), hash: hash? })
}

/// nginx allows a comment after another colon.
fn without_comment(text: &str) -> &str {
    text.split(|c: char| c == ':' || c == '#' || c.is_whitespace()).next().unwrap_or_default()
}

fn weak_hash(text: &str) -> Option<Hash> {
    if let Some(digits) = text.strip_prefix("{SHA}") {
        return Some(Hash::Sha1(BASE64.decode(digits.as_bytes()).ok()?.try_into().ok()?));
    }
    let (salt, digits) = text.strip_prefix("$apr1$")?.split_once('$')?;
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./".contains(&byte));
    (salt.len() <= 8 && digits.len() == 22 && is_digits(salt) && is_digits(digits)).then(|| Hash::Apr1(text.to_owned()))
}

fn password_hash(name: &str, rest: &str) -> Result<Hash, Fault> {
    let text = without_comment(rest);
    if let Some(hash) = weak_hash(text) {
        return Ok(hash);
    }
    let is_bcrypt = ["$2a$", "$2b$", "$2y$"].iter().any(|version| text.starts_with(version));
    let what = match text.parse::<bcrypt::HashParts>().map(|parts| parts.get_cost()) {
        Ok(cost) if is_bcrypt && COSTS.contains(&cost) => return Ok(Hash::Bcrypt { text: text.to_owned(), cost }),
        Ok(cost) if is_bcrypt => format!("has the bcrypt cost {cost}, which is not from 4 to 17"),
        _ if is_bcrypt => "has a damaged bcrypt hash".to_owned(),
        _ if text.starts_with("$apr1$") || text.starts_with("{SHA}") => "has a damaged hash".to_owned(),
        _ if text.starts_with("$$") => "has each $ doubled, as in a Compose file".to_owned(),
        _ if rest.starts_with(TOKEN_HASH) => {
            return Err(Fault::new(format!("`{name}` is a token"), "name this file in auth.tokens_file"));
        }
        _ => "has a hash other than bcrypt, $apr1$ or {SHA}".to_owned(),
    };
    let remedy = format!("set the password again with `doorstep user add {}`, or with `htpasswd -B`", shell_word(name));
    Err(Fault::new(format!("the user `{name}` {what}"), remedy))
}

fn stored_token(name: &str, rest: &str) -> Result<Hash, Fault> {
    let digits = rest.strip_prefix(TOKEN_HASH).map(without_comment);
    let bytes = digits.and_then(|digits| HEXLOWER_PERMISSIVE.decode(digits.as_bytes()).ok()?.try_into().ok());
    bytes.map(Hash::Sha256).ok_or_else(|| {
        let remedy = format!("remove the line, and make a token with `doorstep token add {}`", shell_word(name));
        Fault::new(format!("the token `{name}` has no hash of the form {TOKEN_HASH}HEX"), remedy)
    })
}
