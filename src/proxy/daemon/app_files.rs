//! The CA files and the pages that apps name. Each is loaded and followed once, however many apps share it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Notify;
use tracing::info;

use super::followed::{Check, Followed};
use crate::control::status::UpstreamTlsStatus;
use crate::proxy::upstream::AppTls;
use crate::settings::{AppSettings, Fault, Settings, unavailable_page};
use crate::tls::client::ServerTrust;

/// Files of one kind, each with the last good content that it had.
struct ByPath<T>(HashMap<PathBuf, (Followed<T>, T)>);

impl<T: PartialEq + Send + 'static> ByPath<T> {
    fn load<'a>(
        paths: impl Iterator<Item = &'a Path>,
        changed: &Arc<Notify>,
        load: fn(&Path) -> Result<T, Fault>,
    ) -> Result<Self, Fault> {
        let mut files = HashMap::new();
        for path in paths {
            if !files.contains_key(path) {
                let own = path.to_owned();
                let followed = Followed::new(vec![path.to_owned()], changed, move || load(&own));
                let content = followed.load()?;
                files.insert(path.to_owned(), (followed, content));
            }
        }
        Ok(Self(files))
    }

    fn checkers(&self) -> impl Iterator<Item = Arc<dyn Check>> {
        self.0.values().map(|(followed, _)| followed.checker())
    }

    fn follow(&mut self, what: &str) -> bool {
        let (mut has_changed, consequence) = (false, format!("the old {what} stays in use"));
        for (path, (followed, content)) in &mut self.0 {
            if let Some(new) = followed.take_change(&consequence).filter(|new| new != content) {
                info!("loaded a new {what} from {}", path.display());
                (*content, has_changed) = (new, true);
            }
        }
        has_changed
    }

    fn content(&self, path: &Path) -> &T {
        &self.0[path].1
    }

    fn problem(&self, path: &Path) -> Option<String> {
        self.0[path].0.problem().map(|fault| fault.to_string())
    }
}

impl<T> Default for ByPath<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

/// Its methods take only apps of the settings that it was loaded for.
#[derive(Default)]
pub struct AppFiles {
    cas: ByPath<ServerTrust>,
    pages: ByPath<Bytes>,
}

impl AppFiles {
    /// This call blocks.
    pub fn load(settings: &Settings, changed: &Arc<Notify>) -> Result<Self, Fault> {
        let cas = settings.apps.iter().filter_map(|app| app.upstream_tls.as_ref()?.verification.ca_file());
        let pages = settings.apps.iter().filter_map(|app| app.unavailable_page.as_deref());
        Ok(Self {
            cas: ByPath::load(cas, changed, ServerTrust::ca_file)?,
            pages: ByPath::load(pages, changed, unavailable_page::load)?,
        })
    }

    pub fn checkers(&self) -> impl Iterator<Item = Arc<dyn Check>> {
        self.cas.checkers().chain(self.pages.checkers())
    }

    /// Applies what the latest checks found, and returns whether any content changed.
    pub fn follow(&mut self) -> bool {
        self.cas.follow("upstream CA") | self.pages.follow("unavailable_page")
    }

    pub fn page(&self, app: &AppSettings) -> Option<Bytes> {
        Some(self.pages.content(app.unavailable_page.as_ref()?).clone())
    }

    pub fn page_problem(&self, app: &AppSettings) -> Option<String> {
        self.pages.problem(app.unavailable_page.as_ref()?)
    }

    pub fn upstream_tls(&self, app: &AppSettings) -> Option<AppTls> {
        let tls = app.upstream_tls.as_ref()?;
        let Ok(trust) =
            tls.verification.trust(|path| Ok::<_, std::convert::Infallible>(self.cas.content(path).clone()));
        Some(AppTls::new(trust, tls.server_name.clone()))
    }

    pub fn upstream_tls_status(&self, app: &AppSettings) -> Option<UpstreamTlsStatus> {
        let verification = &app.upstream_tls.as_ref()?.verification;
        let problem = verification.ca_file().and_then(|path| self.cas.problem(path));
        Some(UpstreamTlsStatus { verification: verification.as_str().into(), problem })
    }
}
