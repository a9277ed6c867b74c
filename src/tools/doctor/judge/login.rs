//! What a visitor without credentials would get, and who could claim to be logged in.

use super::auth;
use super::case::Case;
use super::evidence::{self, Evidence, Sign};
use crate::policy::path::is_under;
use crate::settings::{AppSettings, AuthSettings, Login, Mode, keys};
use crate::text;
use crate::tools::doctor::facts::HostProbe;
use crate::tools::doctor::known_apps::NO_ADVICE;
use crate::tools::doctor::line::{Check, Line};

const CHECK: Check = Check::AnonymousAccess;

const FINISH_SETUP: &str = "Whoever finishes it becomes the administrator, so do that yourself before you publish the \
                            app: on the Pi, or through `ssh -L {port}:localhost:{port}`.";

pub fn of_tcp_app(case: &Case) -> Line {
    let Evidence { sign, seen } = evidence::of_tcp_app(case);
    let general = "Every caller looks local to the app, so it must ask loopback for a password too.";
    match sign {
        Sign::Closed => CHECK.ok(seen),
        Sign::Open => {
            let (words, literal) = case.advice(|known| known.login, general, None);
            let reach = "Every caller looks local to the app: any visitor to Traefik gets that, and so does any pod.";
            CHECK.risk(seen, reach).advise(words).quote(&literal).advise(why_login_key_is_ignored(case.app))
        }
        Sign::Untried => CHECK.unchecked(seen),
        _ => by_login_key(case.app, &seen)
            .unwrap_or_else(|| CHECK.unchecked(seen).advise(format!("{general} If it does, set login to \"app\"."))),
    }
}

/// For an HTTP app that could not be asked. doorstep's own login can be checked without the app.
pub fn untried(case: &Case, why: &str) -> Line {
    match auth::in_effect(case) {
        Ok(auth) if auth.open_paths.is_empty() => guarded(case, auth),
        _ => CHECK.unchecked(why),
    }
}

pub fn of_http_app(case: &Case, host_probe: &HostProbe) -> Line {
    let evidence = evidence::of_http_app(case, host_probe);
    let auth = match auth::in_effect(case) {
        Ok(auth) => auth,
        Err(remedy) => return unguarded(case, host_probe, evidence, remedy),
    };
    match open_path_to_the_app(case, host_probe, auth).filter(|_| evidence.sign != Sign::Closed) {
        None => guarded(case, auth),
        Some(path) => {
            let evidence = evidence.sign.seen(format!("auth.open_paths opens {path}, and {}", evidence.seen));
            unguarded(case, host_probe, evidence, &format!("Or take {path} out of auth.open_paths, or narrow it."))
        }
    }
}

/// An entry of `auth.open_paths` that covers the front page or a known app's sensitive paths, or lies within the
/// latter.
fn open_path_to_the_app<'a>(case: &Case, host_probe: &HostProbe, auth: &'a AuthSettings) -> Option<&'a String> {
    let sensitive: Vec<_> = match case.known() {
        Some(known) => known.sensitive_paths.iter().map(|path| host_probe.within(path)).collect(),
        None => Vec::new(),
    };
    auth.open_paths.iter().find(|open| {
        host_probe.front.responses().any(|front| is_under(&front.path, open))
            || sensitive.iter().any(|path| is_under(path, open) || is_under(open, path))
    })
}

fn guarded(case: &Case, auth: &AuthSettings) -> Line {
    let methods = [
        auth.users_file.as_ref().map(|_| keys::AUTH_USERS_FILE.name),
        auth.forward.as_ref().map(|_| keys::AUTH_FORWARD.name),
        auth.tokens_file.as_ref().map(|_| keys::AUTH_TOKENS_FILE.name),
    ];
    let asks = format!("doorstep asks for a login ({})", text::list(methods.into_iter().flatten()));
    let open = text::list(&auth.open_paths);
    match case.known() {
        _ if open.is_empty() => CHECK.ok(asks),
        Some(_) => CHECK.ok(format!("{asks}, except under {open}")),
        None => CHECK.unchecked(format!("{asks}, except under {open}, where nothing was tried")).advise(
            "Anyone can use those paths. Make sure that the app guards them itself, or that they may be public.",
        ),
    }
}

/// `proxy_remedy` is the remedy in doorstep's own settings.
fn unguarded(case: &Case, host_probe: &HostProbe, Evidence { sign, seen }: Evidence, proxy_remedy: &str) -> Line {
    let app = case.app;
    let is_proven = matches!(sign, Sign::Open | Sign::OpenSetup);
    let is_only_for_traefik = app.login == Some(Login::Traefik) && has_client_ca(app);
    match sign {
        Sign::Closed => return CHECK.ok(seen),
        Sign::Untried => return CHECK.unchecked(seen),
        // An app with no login of its own is what that statement says. A set-up is always there to be finished.
        _ if is_only_for_traefik && sign != Sign::OpenSetup => {
            return CHECK
                .unchecked("only Traefik can connect, and its login cannot be seen from here; try `doorstep verify`");
        }
        _ => {}
    }
    if let Some(line) = by_login_key(app, &seen).filter(|_| !is_proven) {
        return line;
    }
    let reach = match app.login {
        Some(Login::Traefik) if has_client_ca(app) => "Only the login in Traefik protects it.",
        Some(Login::Traefik) => {
            "Any pod can go around the login in Traefik, unless tls.client_ca is set. `doorstep pair` makes the files."
        }
        _ if has_client_ca(app) => "Any visitor to Traefik can send that request.",
        _ => "Any visitor to Traefik can send that request, and so can any pod.",
    };
    let (words, literal) = match sign {
        Sign::OpenSetup | Sign::SetupPage => case.advice(|_| NO_ADVICE, FINISH_SETUP, None),
        _ => case.advice(
            |known| known.login,
            "Turn on the app's login, for loopback callers too.",
            Some(&host_probe.site),
        ),
    };
    let look = "Look at it in a private window. If the app asks for a login that you set up, set login to \"app\"; if \
                Traefik does, to \"traefik\"; if it is meant for everyone, to \"none\".";
    let line = match sign {
        Sign::Unclear | Sign::LoginPage if app.login == Some(Login::Traefik) => CHECK.unchecked(seen).advise(reach),
        Sign::Unclear | Sign::LoginPage => CHECK.unchecked(seen).advise(look),
        _ => CHECK.risk(seen, reach).advise(words).quote(&literal),
    };
    let line = line.advise(proxy_remedy);
    match sign {
        Sign::Page if app.login.is_none() => {
            line.advise(format!("The page shows no login, but a script may add one. {look}"))
        }
        _ if is_proven => line.advise(why_login_key_is_ignored(app)),
        _ => line,
    }
}

/// The line for an app whose login could only be guessed at, if `login` settles the question.
fn by_login_key(app: &AppSettings, seen: &str) -> Option<Line> {
    match app.login? {
        Login::App => Some(CHECK.unchecked(format!("login = \"app\" could not be confirmed: {seen}"))),
        Login::Nobody => Some(CHECK.note(format!("login = \"none\" says that it is meant for everyone: {seen}"))),
        Login::Traefik => None,
    }
}

/// Why the `login` key does not suppress a proven exposure.
fn why_login_key_is_ignored(app: &AppSettings) -> &'static str {
    match app.login {
        Some(Login::App) => "The settings say login = \"app\", but the app asked for none.",
        Some(Login::Traefik) if app.mode == Mode::Tcp => "Traefik cannot ask for a login on a TCP route.",
        Some(Login::Nobody) => "If anonymous visitors should have this access, pass --skip anonymous_access.",
        Some(Login::Traefik) | None => "",
    }
}

fn has_client_ca(app: &AppSettings) -> bool {
    app.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some())
}

pub fn pass_headers(app: &AppSettings) -> Option<Line> {
    let names = Some(text::list(app.http.passable_headers(app.auth.is_some()))).filter(|names| !names.is_empty())?;
    Some(match has_client_ca(app) {
        true => Check::PassHeaders.ok(format!("only a peer with a client certificate can send {names}")),
        false => Check::PassHeaders.risk(
            format!("any pod on an allowed node can send {names}"),
            "Require Traefik's certificate with tls.client_ca. `doorstep pair` makes the files.",
        ),
    })
}
