//! Waiting for a password's check, and telling a browser that it was refused.

use std::pin::pin;
use std::time::{Instant, SystemTime};

use http::StatusCode;
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};

use super::exchange::Exchange;
use super::own_response::{PROXY_STATUS, note_refusal, refusal_of};
use super::respond::Outcome;
use super::room::{head_cost, unless_shed};
use crate::policy::login::form::Form;
use crate::policy::login::{Attempt, Grant, Now};
use crate::policy::refusal::Refusal;
use crate::policy::request::Unproven;
use crate::proxy::budget::Cost;
use crate::proxy::login::Login;

/// `posted` is the form that the password came in, if it did.
pub async fn check_password(
    exchange: &mut Exchange,
    login: &Login,
    request: &Unproven<'_, '_>,
    attempt: Attempt,
    posted: Option<&Form>,
) -> Result<Grant, Outcome> {
    let cost = head_cost(Some(&request.head().uri), &request.head().headers);
    exchange.admit(cost, Cost::default()).await.map_err(Outcome::Failed)?;
    let verdict = {
        let checking = pin!(login.guesses.check(attempt, cost, &exchange.app.share.budget));
        unless_shed(&exchange.lease, checking).await.map_err(Outcome::Failed)?
    };
    verdict.map_err(|refusal| refuse(exchange, login, request, refusal, posted))
}

/// A browser gets the form if it opens a page, and never a challenge that would raise a prompt.
pub fn refuse(
    exchange: &Exchange,
    login: &Login,
    request: &Unproven<'_, '_>,
    refusal: Refusal,
    posted: Option<&Form>,
) -> Outcome {
    let explanation = refusal.explanation();
    let form = request.form_for(refusal, posted, &login.roster, Now::new(Instant::now(), SystemTime::now()));
    if form.is_none() && (explanation.status != StatusCode::UNAUTHORIZED || !request.is_from_browser(&login.roster)) {
        let origin = request.head().headers.get(http::header::ORIGIN).filter(|_| refusal == Refusal::ForeignOrigin);
        let path = matches!(refusal, Refusal::AmbiguousPath).then(|| request.head().uri.path().as_bytes());
        return Outcome::Refused(refusal, origin.map(|origin| origin.as_bytes()).or(path).map(Vec::from));
    }
    note_refusal(&exchange.app, exchange.peer(), exchange.client, refusal, None);
    let mut response = refusal_of(&exchange.app, refusal);
    if let Some(mut form) = form {
        let kept =
            [&PROXY_STATUS, &RETRY_AFTER].map(|name| Some((name.clone(), response.headers().get(name)?.clone())));
        form.headers_mut().extend(kept.into_iter().flatten());
        response = form;
    }
    let rules = exchange.app.settings.auth.as_ref().filter(|_| explanation.status == StatusCode::UNAUTHORIZED);
    if let Some(challenge) = rules.and_then(|auth| auth.rules.challenge_for_browsers()) {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    Outcome::Answered(response.into(), explanation.reason)
}
