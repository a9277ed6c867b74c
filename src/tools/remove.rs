//! `doorstep remove`: the settings without one app, and the commands that take its objects out of the cluster.

use std::sync::Arc;

use super::add::SettingsFile;
use super::manifests::{self, prune};
use crate::kube_objects::names::{DEVICE_LABEL, INSTANCE_LABEL, PRODUCT_LABEL};
use crate::settings::{
    AppSettings, ClusterFlags, Files, Invalid, Outline, Problem, Settings, Sources, newly_unguarded_paths, print,
};
use crate::text::{self, Fault};

pub struct Removal {
    pub app: Arc<AppSettings>,
    /// The app alone, as `--app` loads it.
    alone: Settings,
    /// A path of the upstream that only this app's presence keeps from another app, with that app's name.
    opened: Option<(String, String)>,
    /// The file without the app.
    pub bytes: Vec<u8>,
    /// The lines that go.
    pub lines: String,
}

impl Removal {
    /// Fails unless taking the lines out leaves every other setting as it is.
    pub fn new(file: &SettingsFile, name: &str) -> Result<Self, Invalid> {
        let refuse = |what: String, remedy: String| Invalid(vec![Problem::unplaced("", Fault::new(what, remedy))]);
        let load = |bytes: &[u8], app: Option<&str>| {
            let (file, draft, app) = (Some(file.path.clone()), Some(bytes.to_vec()), app.map(str::to_owned));
            Settings::load(&Sources { file, draft, app, ..Sources::default() }, Files::Skip)
        };
        let outline = Outline::parse(&file.path, file.bytes())?;
        if !outline.apps().any(|app| app == name) {
            let names = Some(text::list(outline.apps())).filter(|names| !names.is_empty());
            let remedy =
                names.map_or("name the settings with --config".into(), |names| format!("pick one of: {names}"));
            return Err(refuse(format!("{} has no app named `{}`", file.path.display(), text::excerpt(name)), remedy));
        }
        let (before, alone) = (load(file.bytes(), None)?, load(file.bytes(), Some(name))?);
        let (numbers, lines) = outline.lines_of(name);
        let bytes = text::remove_lines(file.bytes(), &numbers);
        let rest = load(&bytes, None).ok();
        let is_clean = match before.apps.len() {
            1 => Outline::parse(&file.path, &bytes).is_ok_and(|rest| rest.apps().next().is_none()),
            _ => rest.as_ref().is_some_and(|rest| print::differing_keys(&before, rest) == [format!("apps.{name}")]),
        };
        if !is_clean {
            let what = format!("`{name}` shares a line of {} with other settings", file.path.display());
            return Err(refuse(what, "take it out yourself, and run `doorstep reload`".into()));
        }
        let app = alone.apps[0].clone();
        let opened = rest.and_then(|rest| {
            let opened = newly_unguarded_paths(&app, &before.apps, &rest.apps);
            opened.first().map(|&(path, other)| (path.to_owned(), other.to_owned()))
        });
        Ok(Self { app, alone, opened, bytes, lines })
    }

    pub fn is_last(&self) -> bool {
        self.alone.hidden_apps().is_empty()
    }

    /// Refuses if this app's requests would pass to another that leads to the same program, without the same guards.
    pub fn check_nothing_opens(&self) -> Result<(), Fault> {
        let app = &*self.app;
        let lacks_guard = |other: &AppSettings| {
            app.auth.is_some() && other.auth.is_none()
                || app.cluster.middleware.iter().any(|middleware| !other.cluster.middleware.contains(middleware))
        };
        let is_same_program = |other: &AppSettings| {
            other.upstream.target == app.upstream.target
                || other.upstream.addresses().iter().any(|address| app.upstream.addresses().contains(address))
        };
        let mut weaker = self.alone.hidden_apps().iter().filter(|other| is_same_program(other) && lacks_guard(other));
        let on_same_host = weaker.find_map(|other| {
            let url = published(app).find(|url| published(other).any(|outer| url.starts_with(&outer)))?;
            Some((url, other.name.clone()))
        });
        let Some((place, other)) = on_same_host.or(self.opened.clone()) else { return Ok(()) };
        let what = format!(
            "without `{}`, {place} would reach its upstream through `{other}`, which lacks its login",
            app.name
        );
        Err(Fault::new(what, "remove that app too or guard it first, or pass --allow-weaker"))
    }

    /// Whether another app's route leaves out this app's paths, and so changes.
    pub fn changes_other_routes(&self) -> bool {
        let has_host = |app: &AppSettings, name: &str| app.http.public_urls.iter().any(|site| site.name == name);
        self.alone.siblings(&self.app).any(|other| self.app.http.public_urls.iter().any(|it| has_host(other, &it.name)))
    }

    pub fn object_name(&self) -> String {
        manifests::object_name(&self.app, &self.app.cluster)
    }

    /// Deletes the app's objects that have this device's label or, for `None`, that have none.
    pub fn delete_command(&self, device: Option<&str>) -> String {
        let generated = manifests::generate(&self.alone, &ClusterFlags::default()).ok();
        let kinds = generated.and_then(|it| Some(prune::kinds_of(&it.bundles.first()?.objects())));
        let kinds = kinds.as_deref().unwrap_or(prune::INSTALLED_KINDS);
        let namespace = self.app.cluster.namespace.as_ref().map(|name| format!(" -n {name}")).unwrap_or_default();
        let device = device.map_or(format!("!{DEVICE_LABEL}"), |device| format!("{DEVICE_LABEL}={device}"));
        let selector = format!("{PRODUCT_LABEL}=doorstep,{INSTANCE_LABEL}={},{device}", self.object_name());
        format!("kubectl delete {kinds}{namespace} -l {}", text::shell_word(&selector))
    }
}

/// Each host with a path that the app's route takes, ending in a slash.
fn published(app: &AppSettings) -> impl Iterator<Item = String> {
    app.http.public_urls.iter().flat_map(|site| {
        let paths = if app.cluster.path_prefix.is_empty() {
            std::slice::from_ref(&site.path)
        } else {
            &app.cluster.path_prefix
        };
        paths.iter().map(|path| format!("{}{path}/", site.name))
    })
}
