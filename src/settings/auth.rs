//! The `auth.*` keys: the login that doorstep itself asks for.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::auth_values::ServiceUrl;
use super::key::KeySpec;
use super::reader::Reader;
use super::{keys, login_file};
use crate::policy::HttpRules;
use crate::policy::fields::LOGIN;
use crate::policy::host::Site;
use crate::policy::login::LoginRules;
use crate::policy::login::entries::{self, Kind};
use crate::policy::path::is_under;
use crate::policy::shared_upstream::OpenPaths;
use crate::text::Fault;
use crate::tls::client::ServerTrust;

/// An app's login. It has at least one of the three methods, and never both `users_file` and `forward`.
#[derive(Clone, Debug)]
pub struct AuthSettings {
    pub users_file: Option<PathBuf>,
    pub tokens_file: Option<PathBuf>,
    pub forward: Option<ForwardAuth>,
    /// Plain paths with no final slash.
    pub open_paths: Vec<String>,
    pub rules: LoginRules,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForwardAuth {
    pub url: ServiceUrl,
    pub signin_url: Option<String>,
    pub ca: Option<PathBuf>,
    pub timeout: Duration,
}

impl ForwardAuth {
    /// Whom to accept as an `https://` service. This call blocks.
    pub fn trust(&self) -> Result<Option<ServerTrust>, Fault> {
        let name_key = |fault: Fault| Fault::new(fault.what, format!("set auth.forward_ca, or {}", fault.remedy));
        let load =
            || self.ca.as_deref().map_or_else(|| ServerTrust::system(None).map_err(name_key), ServerTrust::ca_file);
        self.url.address.is_tls.then(load).transpose()
    }
}

impl AuthSettings {
    pub fn file(&self, kind: Kind) -> Option<&Path> {
        if kind == Kind::User { &self.users_file } else { &self.tokens_file }.as_deref()
    }

    /// Opens the files. One that cannot be opened is a warning, as `allow_file` is, so that it stops no other app.
    pub(super) fn check_files(&self, reader: &mut Reader) {
        for (kind, key) in [(Kind::User, &keys::AUTH_USERS_FILE), (Kind::Token, &keys::AUTH_TOKENS_FILE)] {
            let Some(path) = self.file(kind) else { continue };
            match login_file::read_text(path).map(|text| entries::parse(kind, &text)) {
                Ok(entries) => {
                    login_file::fault(&entries, path).into_iter().for_each(|it| reader.reject_value(key, it))
                }
                Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                    reader.reject_value(key, Fault::unreadable(path, &error));
                }
                Err(error) => reader.warn(key, login_file::unreadable(kind, path, &error)),
            }
        }
        if let Some((forward, Err(fault))) = self.forward.as_ref().map(|forward| (forward, forward.trust())) {
            reader.reject_value(if forward.ca.is_some() { &keys::AUTH_FORWARD_CA } else { &keys::AUTH_FORWARD }, fault);
        }
    }

    /// Reports the keys that weaken the login, or that it overrules.
    pub(super) fn check_rules(&self, reader: &mut Reader, rules: &HttpRules, open_upgrades: &[String]) {
        for (key, paths) in [(&keys::AUTH_OPEN_PATHS, &self.open_paths[..]), (&keys::AUTH_OPEN_UPGRADES, open_upgrades)]
        {
            let covers_app = |open: &&String| {
                let covers = |site: &Site| is_under(&site.path.to_lowercase(), &open.to_lowercase());
                *open == "/" || rules.public_urls.iter().any(covers)
            };
            if let Some(open) = paths.iter().find(covers_app) {
                let what = format!("`{open}` would open the whole app");
                reader.reject(key, Fault::new(what, "list only the paths that need no login"));
            }
        }
        let names_user = |name: &&str| rules.pass_headers.iter().any(|pattern| pattern.matches(&name.to_lowercase()));
        let listed = rules.pass_headers.iter().find(|pattern| pattern.is_only_login()).map(ToString::to_string);
        let name = listed.or_else(|| LOGIN.into_iter().find(names_user).map(str::to_owned));
        if let Some(name) = name.filter(|_| !reader.is_inherited(&keys::PASS_HEADERS)) {
            let what = format!("only doorstep's own login names the user, so {name} is never passed");
            reader.warn(&keys::PASS_HEADERS, Fault::new(what, "remove it from this list"));
        }
        if self.forward.is_some() && rules.public_urls.is_empty() {
            let what = "a caller can choose the host name by which the service picks its rules";
            reader.warn(&keys::AUTH_FORWARD, Fault::new(what, "set public_url to the URL that users type"));
        }
    }

    /// `None` if the app has none of the three methods.
    pub(super) fn read(reader: &mut Reader, app: &str, open_upgrades: &[String]) -> Option<Self> {
        let users_file = reader.get(&keys::AUTH_USERS_FILE);
        let tokens_file = reader.get(&keys::AUTH_TOKENS_FILE);
        let copy_headers = reader.get(&keys::AUTH_COPY_HEADERS).unwrap_or_default();
        let forward = read_forward(reader);
        let open_paths = reader.get(&keys::AUTH_OPEN_PATHS).unwrap_or_default();
        let users = reader.get(&keys::AUTH_USERS).filter(|_| reader.is_on(&keys::AUTH_USERS));
        if users.is_none() {
            reader.print_nothing(&keys::AUTH_USERS);
        }
        let session_lifetime = reader.get(&keys::AUTH_SESSION_LIFETIME).unwrap_or_default();
        let passes_password = reader.get(&keys::AUTH_PASS_PASSWORD).unwrap_or_default();
        require(
            reader,
            &keys::AUTH_USERS_FILE,
            [&keys::AUTH_USERS, &keys::AUTH_SESSION_LIFETIME, &keys::AUTH_PASS_PASSWORD],
        );
        if users_file.is_some() && forward.is_some() {
            let is_default = reader.is_inherited(&keys::AUTH_USERS_FILE);
            let key: &KeySpec = if is_default { &keys::AUTH_USERS_FILE } else { &keys::AUTH_FORWARD };
            let what = "auth.users_file and auth.forward cannot both be set";
            reader.reject(key, Fault::new(what, "keep one of them; auth.tokens_file combines with either"));
        }
        if users_file.is_some() && users_file == tokens_file {
            let fault = Fault::new("this is auth.users_file too", "give the tokens a file of their own");
            reader.reject(&keys::AUTH_TOKENS_FILE, fault);
        }
        let methods: [&KeySpec; _] = [&keys::AUTH_USERS_FILE, &keys::AUTH_TOKENS_FILE, &keys::AUTH_FORWARD];
        if methods.iter().any(|method| reader.is_on(method)) {
            let mut rules = LoginRules::new(app, users_file.is_some(), tokens_file.is_some(), forward.is_some(), &[]);
            rules.open = OpenPaths::new(&open_paths, open_upgrades);
            (rules.session_lifetime, rules.passes_password) = (session_lifetime, passes_password);
            rules.users = users.filter(|_| users_file.is_some()).map(BTreeSet::from_iter);
            rules.copy_headers = if forward.is_some() { copy_headers } else { Vec::new() };
            return Some(Self { users_file, tokens_file, forward, open_paths, rules });
        }
        if !open_paths.is_empty() && !reader.is_inherited(&keys::AUTH_OPEN_PATHS) {
            let remedy = "set auth.users_file, auth.tokens_file or auth.forward, or remove this key";
            reader.reject(&keys::AUTH_OPEN_PATHS, Fault::new("the app has no login, so every path is open", remedy));
        }
        reader.print_nothing(&keys::AUTH_OPEN_PATHS);
        None
    }
}

/// Rejects the keys that do nothing without this method, unless they are defaults.
fn require<const N: usize>(reader: &mut Reader, method: &KeySpec, dependent_keys: [&KeySpec; N]) {
    if reader.is_on(method) {
        return;
    }
    for key in dependent_keys {
        if reader.is_set(key) && reader.is_on(key) && !reader.is_inherited(key) {
            let name = method.name;
            reader.reject(key, Fault::new(format!("this key does nothing without {name}"), format!("set {name} too")));
        }
        reader.print_nothing(key);
    }
}

fn read_forward(reader: &mut Reader) -> Option<ForwardAuth> {
    let url = reader.get(&keys::AUTH_FORWARD);
    let (signin_url, ca) = (reader.get(&keys::AUTH_SIGNIN_URL), reader.get(&keys::AUTH_FORWARD_CA));
    let timeout = reader.get(&keys::AUTH_TIMEOUT).unwrap_or_default();
    require(
        reader,
        &keys::AUTH_FORWARD,
        [&keys::AUTH_SIGNIN_URL, &keys::AUTH_FORWARD_CA, &keys::AUTH_COPY_HEADERS, &keys::AUTH_TIMEOUT],
    );
    let url = url?;
    if !url.address.is_tls {
        if ca.is_some() && !reader.is_inherited(&keys::AUTH_FORWARD_CA) {
            let fault = Fault::new("this key does nothing for an http:// service", "use https:// in auth.forward");
            reader.reject(&keys::AUTH_FORWARD_CA, fault);
        }
        reader.print_nothing(&keys::AUTH_FORWARD_CA);
        if url.address.is_remote() {
            let what = "a device on the network can read visitors' cookies, and impersonate the service";
            reader.warn(&keys::AUTH_FORWARD, Fault::new(what, "use https://"));
        }
    }
    Some(ForwardAuth { url, signin_url, ca, timeout })
}
