//! Whether doorstep's own login works: its files, its service, and what the running proxy has of them.

use std::collections::HashSet;

use super::case::{Case, sentence};
use crate::control::status::AuthStatus;
use crate::policy::login::entries::Kind;
use crate::settings::AuthSettings;
use crate::text::{self, counted};
use crate::tools::doctor::facts::{LoginFile, ServiceProbe};
use crate::tools::doctor::line::{Check, Line};

pub fn lines(case: &Case) -> Vec<Line> {
    let running = case.status().and_then(|app| app.auth.as_ref());
    let files = case.facts.login_files.iter().map(|file| of_file(file, running));
    let mut lines: Vec<_> =
        files.chain(case.facts.auth_service.iter().map(|probe| of_service(probe, running))).collect();
    lines.extend(
        case.facts.login_files.iter().filter(|file| file.kind == Kind::User).flat_map(|file| of_users(case, file)),
    );
    lines.dedup();
    lines
}

/// doorstep's own login if it keeps anonymous visitors out, or else the remedy that would make it so.
pub fn in_effect<'a>(case: &Case<'a>) -> Result<&'a AuthSettings, &'static str> {
    let Some(auth) = &case.app.auth else {
        return Err("Or have doorstep ask for a login: set auth.users_file, and run `doorstep user add NAME`.");
    };
    let is_same = |running: &AuthStatus| {
        running.open_paths == auth.open_paths
            && running.forward == auth.forward.as_ref().map(|service| service.url.to_string())
    };
    if case.status().is_some_and(|app| !app.auth.as_ref().is_some_and(is_same)) {
        Err("Or run `doorstep reload`: the running proxy does not have these auth.* settings yet.")
    } else if case.facts.auth_service.iter().any(|probe| probe.answer.as_ref().is_ok_and(|it| it.status.is_success())) {
        Err("Or have the service of auth.forward refuse anonymous visitors; see the auth_service check.")
    } else {
        Ok(auth)
    }
}

fn of_file(LoginFile { kind, path, entries }: &LoginFile, running: Option<&AuthStatus>) -> Line {
    let (check, noun, path) = (Check::AuthFiles, kind.noun(), path.display());
    let in_use =
        running.and_then(|auth| if *kind == Kind::User { &auth.users_file } else { &auth.tokens_file }.as_ref());
    match (entries, in_use.and_then(|file| file.problem.as_ref())) {
        (Err(fault), _) if fault.what.contains("ermission denied") => {
            check.unchecked(format!("{}; try sudo", fault.what))
        }
        (Err(fault), _) => check.fault(&fault.what, sentence(&fault.remedy)),
        (Ok(_), Some(problem)) => check.fault(format!("the running proxy cannot use {path}"), problem),
        (Ok(entries), None) if entries.is_empty() => {
            check.note(format!("{path} holds no {noun} yet")).quote(&format!("doorstep {noun} add NAME"))
        }
        (Ok(entries), None) => check.ok(format!("{path} holds {}", counted(entries.len(), noun))),
    }
}

/// What works, but not as well as it could.
fn of_users(case: &Case, file: &LoginFile) -> Vec<Line> {
    let (check, path, Ok(users)) = (Check::AuthFiles, file.path.display(), &file.entries) else { return Vec::new() };
    let mut lines = Vec::new();
    let weak = text::list(users.iter().filter(|user| user.hash.is_weak()).map(|user| &user.name));
    if !weak.is_empty() {
        let what = format!("whoever reads {path} can soon guess the passwords of {}", text::excerpt(&weak));
        lines.push(
            check.note(format!("{what}; to store one with bcrypt, set it again")).quote("doorstep user add NAME"),
        );
    }
    let names: HashSet<_> = users.iter().map(|user| &user.name).collect();
    let listed = case.app.auth.iter().flat_map(|auth| auth.rules.users.iter().flatten());
    let unknown = text::list(listed.filter(|name| !names.contains(name)));
    if !unknown.is_empty() {
        lines.push(check.note(format!("auth.users lists {}, whom {path} does not have", text::excerpt(&unknown))));
    }
    let problem = case.machine.status().and_then(|status| status.logins.state_problem.as_ref());
    lines.extend(problem.map(|problem| check.fault("the stored sessions cannot be read or written", problem)));
    lines
}

fn of_service(ServiceProbe { site, answer }: &ServiceProbe, running: Option<&AuthStatus>) -> Line {
    let check = Check::AuthService;
    let remedy = "Nobody can log in through it. Start the service, or correct auth.forward.";
    let answer = match answer {
        Ok(answer) => answer,
        Err(why) => return check.fault(format!("cannot ask the service of auth.forward: {why}"), remedy),
    };
    if answer.is_trusted == Some(false) {
        return check.fault(
            "the service of auth.forward is behind a Traefik that is not seen to trust the Pi, so it may apply the wrong rules",
            "List the Pi's address in forwardedHeaders.trustedIPs of Traefik's entry point. To see that, doorstep must be \
             running, and that entry point must also route the app. Or name the service's own address in auth.forward.",
        );
    }
    let status = answer.status.as_u16();
    match (status, running.and_then(|auth| auth.forward_error.as_ref())) {
        (200..=299, _) => check.risk(
            format!("the service of auth.forward admits an anonymous visitor to {site}"),
            "auth.forward must be its endpoint for proxies, and not its login page. Check its rules too. If it is \
             behind Traefik, the Pi must be in that entry point's forwardedHeaders.trustedIPs.",
        ),
        (401, None) if answer.is_dead_end => check.fault(
            format!("the service gives a browser at {site} a bare 401, with nowhere to sign in"),
            "Set auth.signin_url to its sign-in page, such as https://auth.example.org/oauth2/start for oauth2-proxy.",
        ),
        (300..=399 | 401 | 403, None) => {
            check.ok(format!("the service gives an anonymous visitor to {site} a {status}"))
        }
        (300..=399 | 401 | 403, Some(error)) => {
            check.unchecked(format!("the service answers now, but the proxy's latest request to it failed: {error}"))
        }
        _ => check.fault(format!("the service of auth.forward answers {status} for {site}"), remedy),
    }
}
