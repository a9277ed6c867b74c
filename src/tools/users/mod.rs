//! `doorstep user` and `doorstep token`: keeping the files of the login.

mod access;
mod file;

use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::{SecureRandom, SystemRandom};

pub(super) use self::access::Access;
pub use self::file::{Changed, resolve};
pub(super) use self::file::{FolderLock, replace};
use crate::policy::login::credentials::TOKEN_PREFIX;
use crate::policy::login::entries::{self, Kind};
use crate::settings::{AppSettings, login_file};
use crate::text::{Fault, excerpt};

/// Shorter ones fall to the few thousand guesses a day that a name allows.
const MIN_PASSWORD_CHARS: usize = 6;
/// bcrypt ignores whatever follows.
const MAX_PASSWORD_BYTES: usize = 72;
/// Each step doubles the time of a login, which a Pi spends once for each session.
const BCRYPT_COST: u32 = 10;

pub fn check_name(name: &str) -> Result<(), Fault> {
    let remedy = "use up to 255 bytes, with no colon or control character, no # first and no space at either end";
    entries::is_valid_name(name)
        .then_some(())
        .ok_or_else(|| Fault::new(format!("`{}` cannot be a name", excerpt(name)), remedy))
}

/// The apps that have this file, under whatever path.
pub fn apps_using<'a>(
    kind: Kind,
    path: &Path,
    apps: impl Iterator<Item = &'a Arc<AppSettings>>,
) -> Vec<&'a AppSettings> {
    let real = |path: &Path| resolve(path, false).ok();
    let is_same = |file: &Path| real(file) == real(path);
    apps.map(|app| &**app)
        .filter(|app| app.auth.as_ref().and_then(|auth| auth.file(kind)).is_some_and(is_same))
        .collect()
}

/// Refuses a new name that one of `others`, the files of the other kind, has. An app could not tell the two apart.
pub fn check_unused<'a>(
    kind: Kind,
    path: &Path,
    name: &str,
    mut others: impl Iterator<Item = &'a Path>,
) -> Result<(), Fault> {
    let has_name = |kind, path: &Path| {
        login_file::read(kind, path).is_ok_and(|file| file.valid.iter().any(|entry| entry.name == name))
    };
    match others.find(|other| has_name(kind.other(), other)) {
        Some(other) if !has_name(kind, path) => Err(Fault::new(
            format!(
                "{} has a {} `{name}`, and the app would take the two for one",
                other.display(),
                kind.other().noun()
            ),
            "choose another name",
        )),
        _ => Ok(()),
    }
}

pub fn check_password(password: &str) -> Result<(), Fault> {
    if password.is_empty() {
        Err(Fault::new("the password is empty", "type one at the prompt, or send one line to stdin"))
    } else if password.contains(char::is_control) {
        Err(Fault::new("the password has a control character or several lines", "give one line of plain text"))
    } else if password.chars().count() < MIN_PASSWORD_CHARS {
        Err(Fault::new("the password is too short", "choose one of at least 6 characters; a few random words are best"))
    } else if password.len() > MAX_PASSWORD_BYTES {
        Err(Fault::new("the password is longer than the 72 bytes that bcrypt reads", "choose a shorter one"))
    } else {
        Ok(())
    }
}

/// Adds a user, or gives one a new password. The file and its folder are made if need be.
pub fn add_user(path: &Path, name: &str, password: &str) -> Result<Changed, Fault> {
    check_name(name)?;
    check_password(password)?;
    let hash = bcrypt::hash_with_salt(password, BCRYPT_COST, random()?).expect("the cost is within bcrypt's range");
    // Apache knows this version, so `htpasswd` can keep the file too.
    file::change(Kind::User, path, name, Some(&hash.format_for_version(bcrypt::Version::TwoY)))
}

/// Returns the new token, of which only a hash is stored.
pub fn add_token(path: &Path, name: &str) -> Result<(String, Changed), Fault> {
    check_name(name)?;
    let token = format!("{TOKEN_PREFIX}{}", URL_SAFE_NO_PAD.encode(random::<32>()?));
    file::change(Kind::Token, path, name, Some(&entries::token_hash(&token))).map(|changed| (token, changed))
}

pub fn remove(kind: Kind, path: &Path, name: &str) -> Result<Changed, Fault> {
    file::change(kind, path, name, None)
}

fn random<const N: usize>() -> Result<[u8; N], Fault> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Fault::new("the kernel gives no random bytes", "try again"))?;
    Ok(bytes)
}
