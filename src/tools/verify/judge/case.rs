//! The app that is being verified, and the wording that several links share.

use http::header::LOCATION;

use crate::control::mark::Answer;
use crate::control::status::{AppStatus, Status};
use crate::kube_objects::agent::is_agents_secret;
use crate::policy::refusal::Refusal;
use crate::settings::{AppSettings, Login, Settings};
use crate::text;
use crate::tools::command;
use crate::tools::manifests::standby;
use crate::tools::probe::ProbeResponse;
use crate::tools::report::Grade;
use crate::tools::verify::report::{Line, Link};

pub struct Case<'a> {
    pub settings: &'a Settings,
    pub app: &'a AppSettings,
    /// `None` if the running proxy has no app of that name.
    pub running: Option<&'a AppStatus>,
    /// `None` away from the Pi.
    pub status: Option<&'a Status>,
    pub is_on_standby: bool,
}

impl<'a> Case<'a> {
    pub fn new(settings: &'a Settings, app: &'a AppSettings, status: Option<&'a Status>, is_on_standby: bool) -> Self {
        let running = status.and_then(|status| status.apps.iter().find(|running| running.name == app.name));
        Self { settings, app, running, status, is_on_standby: is_on_standby && standby::is_used(app) }
    }

    /// Says how to find and delete a route that the settings no longer describe.
    pub fn advise_on_stale_route(&self, line: Line) -> Line {
        let advice =
            "A stale route, as from before a rename or a change of namespace, may still take requests. To find it:";
        let line = line.advise(advice).quote("kubectl doorstep audit -A");
        match self.app.cluster.device {
            Some(_) => line.advise("A run of `doorstep manifests` without --app prints the command that deletes it."),
            None => line,
        }
    }

    pub fn secret_advice(&self) -> String {
        let cluster = &self.app.cluster;
        let secret = if self.is_on_standby { cluster.standby_secret() } else { cluster.secret() };
        let place =
            cluster.namespace.as_ref().map_or("the route's namespace".into(), |it| format!("the namespace {it}"));
        let source = if is_agents_secret(secret) { "the agent" } else { "`doorstep pair`" };
        let advice = format!("Traefik needs the current Secret {secret} from {source} in {place}.");
        if self.app.tls.is_some() { advice } else { String::new() }
    }

    pub fn expects_login_in_front(&self) -> bool {
        self.app.login == Some(Login::Traefik)
    }

    /// A command of ours, for this app alone.
    pub fn command(&self, name: &str) -> String {
        command::for_app(name, self.settings.file.as_deref(), &self.app.name)
    }

    /// Never `apply`: a route that was made with flags would lose what they gave it, such as its login.
    pub fn diff_command(&self) -> String {
        format!("{} | kubectl diff -f -", self.command("manifests"))
    }

    pub fn slice_command(&self) -> String {
        command::apply_addresses(self.settings.file.as_deref())
    }

    pub fn reload_command(&self) -> String {
        command::for_file("reload", self.settings.file.as_deref())
    }

    /// The fault of an app that the proxy itself could not connect to, when it was last asked.
    pub fn app_down(&self) -> Option<Line> {
        let running = self.running.filter(|running| !running.upstream_up && !running.upstream_untried)?;
        Some(self.app_fault(format!("the app does not accept connections on {}", running.upstream)))
    }

    pub fn app_fault(&self, message: String) -> Line {
        let line = Link::App.line(Grade::Fault, message).advise("To find the cause, run:");
        line.quote(&self.command("doctor"))
    }
}

/// Whether doorstep's own login gave this answer.
pub fn is_own_login(answer: &Answer) -> bool {
    use Refusal::*;
    let refusals = [LoginRequired, WrongPassword, WrongToken, TooManyGuesses, UserNotAllowed, AuthDenied];
    refusals.into_iter().any(|refusal| answer.reason.as_deref() == Some(refusal.explanation().reason))
}

/// Such as `GET / gets 302, to https://login.example.org/`. A query may hold a token, and is left out.
pub fn describe(response: &ProbeResponse) -> String {
    let location = response.headers.get(LOCATION).filter(|_| response.status.is_redirection());
    let location = location.and_then(|location| location.to_str().ok()?.split(['?', '#']).next());
    let location = location.map(|location| format!(", to {}", text::excerpt(location)));
    format!("{}{}", response.describe(), location.unwrap_or_default())
}

pub fn ask_for_credential(line: Line) -> Line {
    line.advise("To prove the rest, pass a credential that the login accepts, such as one of:")
        .quote("--user NAME")
        .quote("-H 'Cookie: ...'")
}
