//! Which apps a browser treats as one site. It sends them each other's cookies and passwords, whatever their ports.

use std::collections::HashMap;
use std::sync::Arc;

use super::app::AppSettings;

/// A value for each of some apps, grouped by host name.
pub struct HostGroups<T> {
    by_host: HashMap<String, Arc<[T]>>,
    /// Of the apps without `public_url`, which may be under any host.
    anywhere: Arc<[T]>,
    all: Arc<[T]>,
}

impl<T: Clone> HostGroups<T> {
    pub fn new<'a>(apps: impl IntoIterator<Item = (&'a AppSettings, T)>) -> Self {
        let (mut by_host, mut anywhere, mut all) = (HashMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        for (app, value) in apps {
            for site in &app.http.public_urls {
                by_host.entry(site.name.clone()).or_default().push(value.clone());
            }
            anywhere.extend(app.http.public_urls.is_empty().then(|| value.clone()));
            all.push(value);
        }
        let by_host = by_host.into_iter().map(|(host, values)| (host, values.into())).collect();
        Self { by_host, anywhere: anywhere.into(), all: all.into() }
    }

    /// The groups that may share a host with this app. None is empty, and one has the app's own value if it has one.
    pub fn beside(&self, app: &AppSettings) -> Vec<Arc<[T]>> {
        let sites = &app.http.public_urls;
        let named = sites.iter().filter_map(|site| self.by_host.get(&site.name));
        let unnamed = if sites.is_empty() { &self.all } else { &self.anywhere };
        named.chain([unnamed]).filter(|group| !group.is_empty()).cloned().collect()
    }
}
