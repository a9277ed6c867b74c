//! The login in `doorstep explain`. It checks passwords and tokens against the files, and asks no service.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use http::StatusCode;
use http::header::{AUTHORIZATION, COOKIE, HeaderMap};

use crate::policy::login::cookies::{COOKIE_MARK, ProcessKeys};
use crate::policy::login::entries::Kind;
use crate::policy::login::{AccountFile, Now, Pass, Roster, credentials};
use crate::policy::refusal::Refusal;
use crate::policy::request::{Authorized, Step, Unproven};
use crate::settings::{AppSettings, AuthSettings, HostGroups, Settings, login_file};

#[expect(clippy::large_enum_variant, reason = "a run makes only one value of this type")]
pub enum Judged<'h, 'r> {
    Admitted(Authorized<'h, 'r>, Pass),
    /// Why only the running proxy could tell, and the fields that it would send to the service.
    Undecided(String, HeaderMap),
    /// The proxy responds by itself, for this reason. The status is given where it is certain.
    Answered(Option<StatusCode>, &'static str),
}

pub fn judge<'h, 'r>(request: Unproven<'h, 'r>, auth: &AuthSettings) -> Result<Judged<'h, 'r>, Refusal> {
    let files = [Kind::User, Kind::Token].map(|kind| auth.file(kind).map(|path| (path, login_file::read(kind, path))));
    // No cookie is shown, and none of the running proxy's can be checked, so any key will do.
    let [users, tokens] = files.each_ref().map(|file| {
        let (path, entries) = file.as_ref()?;
        let accounts = AccountFile::new(path, [0; 32], None);
        accounts.set_entries(entries.iter().flat_map(|entries| &entries.valid));
        Some(Arc::new(accounts))
    });
    let (now, undecided) =
        (Now::new(Instant::now(), SystemTime::now()), |why| Ok(Judged::Undecided(why, HeaderMap::new())));
    let roster = Roster { users, tokens, keys: Arc::new(ProcessKeys::new(&[0; 32], now.instant)) };
    let granted = match request.examine(&roster, now) {
        Ok(Step::Admit(grant)) => Ok(grant),
        Ok(Step::CheckPassword(attempt)) => attempt.verify(),
        Ok(Step::AskService(question)) => {
            let url = auth.forward.iter().map(|forward| forward.url.to_string()).collect::<String>();
            return Ok(Judged::Undecided(format!("{url} is asked, and only a 2xx admits"), question.headers));
        }
        Ok(Step::Respond(response, reason)) => return Ok(Judged::Answered(Some(response.status()), reason)),
        Ok(Step::OwnPage) => match request.examine_own_page(&roster, now) {
            Ok(_) | Err(Refusal::LoginRequired) => return Ok(Judged::Answered(None, "login_page")),
            Err(refusal) => return Err(refusal),
        },
        Err(refusal) => Err(refusal),
    };
    let mut cookies = request.head().headers.get_all(COOKIE).iter();
    let has_session =
        roster.users.is_some() && cookies.any(|line| String::from_utf8_lossy(line.as_bytes()).contains(COOKIE_MARK));
    match (granted, &files) {
        (Ok(grant), _) => {
            let (authorized, pass) = request.admit(grant, &roster, now);
            Ok(Judged::Admitted(authorized, pass))
        }
        (Err(Refusal::LoginRequired | Refusal::WrongPassword), _) if has_session => {
            request.check_origin()?;
            undecided("only the running proxy can check this session cookie".into())
        }
        (Err(Refusal::WrongPassword), [Some((_, Err(fault))), _])
        | (Err(Refusal::WrongToken), [_, Some((_, Err(fault)))]) => undecided(fault.to_string()),
        (Err(refusal), _) => Err(refusal),
    }
}

/// Removes what the proxy would keep from this app. A users file that cannot be read counts as empty.
pub fn strip(headers: &mut HeaderMap, pass: Option<&Pass>, settings: &Settings, app: &AppSettings) {
    let apps = settings.apps.iter().chain(settings.hidden_apps());
    let logins = apps.filter_map(|app| Some((&**app, app.auth.as_ref()?.file(Kind::User))));
    let groups = HostGroups::new(logins).beside(app);
    let paths = groups.iter().flat_map(|group| group.iter().flatten()).filter(|_| headers.contains_key(AUTHORIZATION));
    let users: Vec<_> = paths.flat_map(|path| login_file::read(Kind::User, path)).flat_map(|file| file.valid).collect();
    let is_ours = |name: &[u8]| users.iter().any(|user| user.name.as_bytes().eq_ignore_ascii_case(name));
    if !groups.is_empty() {
        credentials::strip(headers, |name| is_ours(name) && !pass.is_some_and(|pass| pass.passes_password_of(name)));
    }
}
