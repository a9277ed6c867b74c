//! The login in `doorstep explain`. It checks passwords and tokens against the files, and asks no service.

use std::time::Instant;

use http::StatusCode;
use http::header::{AUTHORIZATION, HeaderMap};

use crate::policy::login::entries::Kind;
use crate::policy::login::{Pass, Roster, credentials};
use crate::policy::refusal::Refusal;
use crate::policy::request::{Authorized, Step, Unproven};
use crate::settings::{AppSettings, AuthSettings, HostGroups, Settings, login_file};

#[expect(clippy::large_enum_variant, reason = "a run makes only one value of this type")]
pub enum Judged<'h, 'r> {
    Admitted(Authorized<'h, 'r>, Pass),
    /// Why only the running proxy could tell, and the fields that it would send to the service.
    Undecided(String, HeaderMap),
    /// The proxy responds by itself, with this status and for this reason.
    Answered(StatusCode, &'static str),
}

pub fn judge<'h, 'r>(request: Unproven<'h, 'r>, auth: &AuthSettings) -> Result<Judged<'h, 'r>, Refusal> {
    let files = [Kind::User, Kind::Token].map(|kind| auth.file(kind).map(|path| login_file::read(kind, path)));
    let entries = files.iter().flatten().flatten().flat_map(|entries| &entries.valid);
    // No cookie is shown, and none of the running proxy's can be checked, so any key will do.
    let (now, undecided) = (Instant::now(), |why| Ok(Judged::Undecided(why, HeaderMap::new())));
    let roster = Roster::new(&[0; 32], now).successor(entries);
    let granted = match request.examine(&roster, now) {
        Ok(Step::Admit(grant)) => Ok(grant),
        Ok(Step::CheckPassword(attempt)) => attempt.verify().ok_or(Refusal::WrongPassword),
        Ok(Step::AskService(question)) => {
            let url = auth.forward.iter().map(|forward| forward.url.to_string()).collect::<String>();
            return Ok(Judged::Undecided(format!("{url} is asked, and only a 2xx admits"), question.headers));
        }
        Ok(Step::Respond(response, reason)) => return Ok(Judged::Answered(response.status(), reason)),
        Err(refusal) => Err(refusal),
    };
    match (granted, &files) {
        (Ok(grant), _) => {
            let (authorized, pass) = request.admit(grant, &roster, now);
            Ok(Judged::Admitted(authorized, pass))
        }
        (Err(Refusal::LoginRequired | Refusal::WrongPassword), _) if request.has_cookie() => {
            request.check_origin()?;
            undecided("only the running proxy has the key to check this session cookie".into())
        }
        (Err(Refusal::WrongPassword), [Some(Err(fault)), _]) | (Err(Refusal::WrongToken), [_, Some(Err(fault))]) => {
            undecided(fault.to_string())
        }
        (Err(refusal), _) => Err(refusal),
    }
}

/// Removes what the proxy would keep from this app. A users file that cannot be read counts as empty.
pub fn strip(headers: &mut HeaderMap, settings: &Settings, app: &AppSettings) {
    let apps = settings.apps.iter().chain(settings.hidden_apps());
    let logins = apps.filter_map(|app| Some((&**app, app.auth.as_ref()?.file(Kind::User))));
    let groups = HostGroups::new(logins).beside(app);
    let paths = groups.iter().flat_map(|group| group.iter().flatten()).filter(|_| headers.contains_key(AUTHORIZATION));
    let users: Vec<_> = paths.flat_map(|path| login_file::read(Kind::User, path)).flat_map(|file| file.valid).collect();
    if !groups.is_empty() {
        credentials::strip(headers, |name| users.iter().any(|user| user.name.as_bytes().eq_ignore_ascii_case(name)));
    }
}
