//! The headers that `-H` and `--user` give. No message here quotes a value, which is a secret.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::policy::fields::{VERIFY_MARK, is_hop_by_hop};
use crate::policy::host::{Scheme, Site};
use crate::settings::{AppSettings, Mode, Settings};
use crate::text::{self, Fault};

const MAX_HEADERS: usize = 100;

#[derive(Default)]
pub struct Credential(HeaderMap);

impl Credential {
    /// Each argument is `NAME: VALUE`, or `@FILE` for a file with one of those on each line.
    pub fn read(arguments: &[String]) -> Result<Self, Fault> {
        let mut credential = Self::default();
        for argument in arguments {
            match argument.strip_prefix('@') {
                Some(path) => credential.add_file(Path::new(path))?,
                None => credential.add(argument, "-H")?,
            }
        }
        Ok(credential)
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Fault> {
        let bytes = text::read_input(path, 1).map_err(|error| Fault::unreadable(path, &error))?;
        let text = text::decode_lossy(&bytes);
        let lines = (1..).zip(text.lines().map(str::trim));
        let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).peekable();
        if lines.peek().is_none() {
            return Err(Fault::new(format!("{} has no header", path.display()), "write NAME: VALUE on each line"));
        }
        lines.try_for_each(|(number, line)| self.add(line, &format!("line {number} of {}", path.display())))
    }

    fn add(&mut self, line: &str, place: &str) -> Result<(), Fault> {
        let malformed =
            || Fault::new(format!("{place} is not a header"), "write NAME: VALUE, such as 'Cookie: session=...'");
        let (name, value) = line.split_once(':').ok_or_else(malformed)?;
        let name = HeaderName::try_from(name.trim()).map_err(|_| malformed())?;
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| malformed())?;
        if text::is_garbled(line) {
            return Err(Fault::new(format!("{place} is not UTF-8 text"), "save the file as UTF-8"));
        }
        if value.is_empty() {
            return Err(Fault::new(format!("{place} gives {name} no value"), "write one after the colon"));
        }
        if [&header::HOST, &header::CONTENT_LENGTH, &VERIFY_MARK].contains(&&name) || is_hop_by_hop(name.as_str()) {
            return Err(Fault::new(format!("{place} cannot set {name}"), "pass only a credential"));
        }
        if self.0.len() == MAX_HEADERS {
            return Err(Fault::new(format!("-H takes at most {MAX_HEADERS} headers"), "pass only a credential"));
        }
        value.set_sensitive(true);
        self.0.append(name, value);
        Ok(())
    }

    /// For HTTP's Basic scheme, which doorstep's login and Traefik's basicAuth take.
    pub fn add_password(&mut self, user: &str, password: &str) -> Result<(), Fault> {
        if password.is_empty() {
            return Err(Fault::new("the password is empty", "type it at the prompt, or send one line to stdin"));
        }
        self.add(&format!("Authorization: Basic {}", STANDARD.encode(format!("{user}:{password}"))), "--user")
    }

    /// A credential is for one site, so it must be clear which.
    pub fn check_audience(settings: &Settings) -> Result<(), Fault> {
        let apps = settings.apps.iter().filter(|app| app.mode == Mode::Http && !app.http.public_urls.is_empty());
        if apps.clone().count() < 2 {
            return Ok(());
        }
        let remedy = format!("pick one with --app: {}", text::list(apps.map(|app| &app.name)));
        Err(Fault::new("the same credential would go to several apps", remedy))
    }

    /// The headers for one of an app's URLs. An app that has an `https` URL never gets them in the clear.
    pub fn for_site(&self, app: &AppSettings, site: &Site) -> Option<&HeaderMap> {
        let has_https = app.http.public_urls.iter().any(|site| site.scheme == Scheme::Https);
        (!self.0.is_empty() && (site.scheme == Scheme::Https || !has_https)).then_some(&self.0)
    }
}
