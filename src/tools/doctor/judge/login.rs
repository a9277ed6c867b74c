//! What a visitor without credentials would get, and who could claim to be logged in.

use super::case::Case;
use super::rebuffs::{header_rebuff, host_rebuff};
use crate::settings::AppSettings;
use crate::text;
use crate::tools::doctor::answer::{Answer, Ending};
use crate::tools::doctor::facts::{Survey, Trial};
use crate::tools::doctor::known::Proof;
use crate::tools::doctor::line::{Check, Line};

const CHECK: Check = Check::AnonymousAccess;

/// The answer to a visitor who gets past the app's Host check, and whether that takes rewriting Host.
fn past_host_check(trial: &Trial) -> Option<(&Answer, bool)> {
    match (header_rebuff(trial), host_rebuff(trial)) {
        (None, None) => Some((&trial.actual, false)),
        (None, Some(_)) if !trial.rewrites_host => Some((trial.other.as_ref().filter(|a| a.is_accepted())?, true)),
        _ => None,
    }
}

pub fn anonymous(case: &Case, survey: &Survey) -> Line {
    let Some((front, needs_rewrite)) = past_host_check(&survey.front) else {
        return CHECK.unchecked("needs an app that accepts the proxy's requests");
    };
    let private = survey.private.as_ref().and_then(past_host_check);
    let when = match needs_rewrite || private.is_some_and(|(_, needs_rewrite)| needs_rewrite) {
        true => "with Host rewritten, ",
        false => "",
    };
    let open = |seen: String| {
        let general = "Turn on the app's login, for loopback callers too.";
        let (words, literal) = case.advice(|known| known.login, general, Some(&survey.site));
        let reach = "Any visitor to Traefik can send that request, and so can any pod.";
        CHECK.risk(format!("{when}{seen}"), reach).advise(words).quote(&literal)
    };
    let closed = |answer: &Answer, sign: &str| CHECK.ok(format!("{when}an anonymous {}{sign}", answer.describe()));
    let unclear =
        |answer: &Answer| CHECK.unchecked(format!("{when}{}, which says nothing of a login", answer.describe()));

    match (case.known().map(|known| &known.proof), private) {
        (Some(Proof::None(why)), _) => return CHECK.unchecked(*why),
        (Some(Proof::Secret(secret)), _) if front.mentions(secret) => {
            return open(format!("an anonymous GET {} holds the session token", front.path));
        }
        (Some(proof), Some((answer, _))) => {
            let open_status = if let Proof::Path(_, status) = proof { *status } else { 200 };
            if answer.has_status() && answer.status == open_status && !answer.was_redirected {
                let gets = if open_status == 200 { "200" } else { "a session id" };
                return open(format!("an anonymous GET {} gets {gets}", answer.path));
            }
            // A missing token against cross-site requests is no call for a login.
            let is_closed = matches!(answer.status.as_u16(), 401 | 403) && !answer.body.starts_with("CSRF");
            return if is_closed { closed(answer, "") } else { unclear(answer) };
        }
        _ => {}
    }
    let is_at_login = ["login", "signin", "sign-in", "sign_in"].iter().any(|word| front.path.contains(word));
    match (&front.ending, front.status.as_u16()) {
        (Ending::Answered, 401 | 403) => closed(front, ""),
        (Ending::Answered, 200..300) if front.was_redirected && is_at_login => {
            CHECK.ok(format!("{when}an anonymous visitor is sent to {}", front.path))
        }
        (Ending::Answered, 200..300) if front.has_password_field() => closed(front, ", with a password field"),
        (Ending::Answered, 200..300) => open(format!("an anonymous {}", front.describe()))
            .advise(
                "The page has no password field, but a script may add one, so look at it in a private window. If it \
                 asks for a login, or Traefik does, or it is meant for everyone, pass:",
            )
            .quote("--skip anonymous_access"),
        (Ending::Away(_), _) => CHECK.note(format!("{when}an anonymous {}, which was not followed", front.describe())),
        _ => unclear(front),
    }
}

pub fn pass_headers(app: &AppSettings) -> Option<Line> {
    let names = Some(text::list(&app.http.pass_headers)).filter(|names| !names.is_empty())?;
    Some(match app.tls.as_ref().and_then(|tls| tls.client_ca.as_ref()) {
        Some(_) => Check::PassHeaders.ok(format!("only a peer with a client certificate can send {names}")),
        None => Check::PassHeaders.risk(
            format!("any pod on an allowed node can send {names}"),
            "Require Traefik's certificate with tls.client_ca. `doorstep pair` makes the files.",
        ),
    })
}
