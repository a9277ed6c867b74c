//! Whether the app turns proxied requests away for their Host, or for their forwarded headers.

use super::case::Case;
use crate::policy::host::Scheme;
use crate::tools::doctor::answer::{Answer, Ending};
use crate::tools::doctor::facts::{Survey, Trial};
use crate::tools::doctor::line::{Check, Line};

fn accepts(answer: &Option<Answer>) -> bool {
    answer.as_ref().is_some_and(Answer::is_accepted)
}

/// The answer that shows that Host is to blame: the other Host alone changes it.
pub fn host_rebuff(trial: &Trial) -> Option<&Answer> {
    let bare = trial.bare.as_ref().filter(|bare| bare.is_rebuff())?;
    let names_host = bare.status == 421 || bare.status == 400 && bare.mentions("host");
    let is_cause = accepts(&trial.other) || accepts(&trial.other_bare) || names_host;
    (is_cause || matches!(bare.ending, Ending::ToLoopback(_))).then_some(bare)
}

/// The answer that shows that the forwarded headers are to blame: taking them off alone changes it.
pub fn header_rebuff(trial: &Trial) -> Option<&Answer> {
    let with_other_host = trial.other.as_ref().filter(|other| other.is_rebuff() && accepts(&trial.other_bare));
    if accepts(&trial.bare) { Some(&trial.actual) } else { with_other_host }
}

fn trials(survey: &Survey) -> impl Iterator<Item = &Trial> {
    [&survey.front].into_iter().chain(&survey.private)
}

/// Why no variant can tell anything, if none can. A 404 under every name is an app without a front page.
fn blind_spot(survey: &Survey) -> Option<String> {
    let front = &survey.front;
    if let Some(unanswered) = trials(survey).find(|trial| trial.actual.ending == Ending::TimedOut) {
        return Some(unanswered.actual.describe());
    }
    let is_telling = front.answers().any(Answer::is_accepted) || front.actual.status == 404;
    (!is_telling).then(|| format!("{}, whatever the Host and the headers", front.actual.describe()))
}

pub fn host(case: &Case, survey: &Survey) -> Line {
    let (check, name, host) = (Check::PublicHost, case.name(), survey.site.host());
    let is_made_up = case.app.http.public_urls.is_empty();
    let Some((trial, rebuff)) = trials(survey).find_map(|trial| Some((trial, host_rebuff(trial)?))) else {
        return match blind_spot(survey) {
            Some(why) => check.unchecked(why),
            None if is_made_up => check.ok(format!("{name} accepts a made-up Host; set public_url to try yours")),
            None if !survey.front.rewrites_host => check.ok(format!("{name} accepts Host {host}")),
            None if trials(survey).all(|trial| accepts(&trial.other)) => check
                .note(format!("Host is rewritten, though {name} accepts {host} too"))
                .advise("Try without host_header = \"upstream\", so that the app's own checks stay on."),
            None => check.ok(format!("{name} accepts its own address, to which Host is rewritten")),
        };
    };
    if trial.rewrites_host {
        let message = format!("{name} refuses its own address as Host: {}", rebuff.describe());
        return check.fault(message, format!("Remove host_header = \"upstream\", and let the app accept {host}."));
    }
    let general = "Add {name} to the app's allowed hosts, or give it {url} as its public URL.";
    let (words, literal) = case.advice(|known| known.host, general, Some(&survey.site));
    let mut line = if is_made_up {
        let message = format!("{name} refuses a made-up Host: {}", rebuff.describe());
        check.risk(message, "Set public_url, so that the real name can be tried. If that is refused too:").advise(words)
    } else {
        check.fault(format!("{name} refuses {host}: {}", rebuff.describe()), words)
    };
    line = line.quote(&literal);
    if accepts(&trial.other) || accepts(&trial.other_bare) {
        let fallback = "The fallback, in doorstep's settings, makes every visitor look like the app's local owner:";
        line = line.advise(fallback).quote("host_header = \"upstream\"");
    }
    line
}

pub fn forwarded(case: &Case, survey: &Survey) -> Line {
    let (check, name) = (Check::ForwardedHeaders, case.name());
    let general = "Make the app trust 127.0.0.1 and ::1 as its reverse proxy.";
    let (words, literal) = case.advice(|known| known.forwarded, general, Some(&survey.site));
    if let Some(rebuff) = trials(survey).find_map(header_rebuff) {
        let line = check.fault(format!("{name} refuses forwarded headers: {}", rebuff.describe()), words);
        let by_address = "If it does already, it turns away outside addresses: the test visitor was 203.0.113.7.";
        return line.quote(&literal).advise(if rebuff.status == 403 { by_address } else { "" });
    }
    let front = &survey.front;
    if front.actual.ending == Ending::ToItself && survey.site.scheme == Scheme::Https {
        let message = format!("{name} ignores X-Forwarded-Proto: {}", front.actual.describe());
        return check.fault(message, words).quote(&literal).advise("Or turn off the app's own redirect to HTTPS.");
    }
    match blind_spot(survey) {
        Some(why) => check.unchecked(why),
        None => check.ok(format!("{name} accepts the forwarded headers")),
    }
}
