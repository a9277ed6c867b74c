//! The authorize phase of an app that has a login.

use std::pin::{Pin, pin};
use std::time::SystemTime;

use http::Response;

use super::exchange::Exchange;
use super::password::{check_password, refuse};
use super::respond::Outcome;
use super::room::{head_cost, unless_shed};
use super::sign_in::serve_own_page;
use crate::policy::login::forward::Question;
use crate::policy::login::{Grant, Now};
use crate::policy::refusal::Refusal;
use crate::policy::request::{Authorized, Step, Unproven};
use crate::proxy::hyper_compat::small_frames::PeerBody;
use crate::proxy::login::{Answer, Login, Service, ServiceError};
use crate::proxy::snapshot::App;
use crate::proxy::upstream::{Cause, Failure};

#[expect(clippy::large_enum_variant, reason = "a box would cost every request an allocation")]
pub enum Progress<'a, 'h, 'r> {
    Done(Authorized<'h, 'r>),
    Answered(Outcome),
    /// Boxed, so that only a request which waits pays for the state of the wait.
    Waiting(Pin<Box<dyn Future<Output = Result<Authorized<'h, 'r>, Outcome>> + Send + 'a>>),
}

/// A cookie, a token, an open path and a remembered password need no wait. Only the sign-in form reads `body`.
pub fn log_in<'a, 'h: 'a, 'r: 'a>(
    exchange: &'a mut Exchange,
    app: &'a App,
    request: Unproven<'h, 'r>,
    body: &'a mut PeerBody,
) -> Result<Progress<'a, 'h, 'r>, Refusal> {
    let login = app.login.as_deref().ok_or(Refusal::LoginRequired)?;
    exchange.client = Some(request.client());
    let now = Now::new(exchange.started, SystemTime::now());
    let step = request.examine(&login.roster, now).and_then(|mut step| match &mut step {
        Step::CheckPassword(attempt) => {
            attempt.recall(now.instant).map_or(Ok(step), |verdict| verdict.map(Step::Admit))
        }
        _ => Ok(step),
    });
    let step = match step {
        Ok(Step::Admit(grant)) => return Ok(Progress::Done(admit(exchange, login, request, grant, now))),
        Ok(Step::Respond(response, reason)) => return Ok(Progress::Answered(Outcome::Answered(response, reason))),
        Ok(step) => step,
        Err(refusal) if request.is_from_browser(&login.roster) => {
            return Ok(Progress::Answered(refuse(exchange, login, &request, refusal, None)));
        }
        Err(refusal) => return Err(refusal),
    };
    Ok(Progress::Waiting(Box::pin(async move {
        let grant = match (step, &login.service) {
            (Step::CheckPassword(attempt), _) => check_password(exchange, login, &request, attempt, None).await,
            (Step::AskService(question), Some(service)) => ask_service(exchange, service, question).await,
            (Step::OwnPage, _) => Err(serve_own_page(exchange, login, &request, body).await),
            _ => Err(refused(Refusal::LoginRequired)),
        };
        exchange.has_waited = true;
        let grant = grant?;
        exchange.charge = None;
        Ok(admit(exchange, login, request, grant, now))
    })))
}

fn refused(refusal: Refusal) -> Outcome {
    Outcome::Refused(refusal, None)
}

fn admit<'h, 'r>(
    exchange: &mut Exchange,
    login: &Login,
    request: Unproven<'h, 'r>,
    grant: Grant,
    now: Now,
) -> Authorized<'h, 'r> {
    let (authorized, pass) = request.admit(grant, &login.roster, now);
    login.admitted[pass.proof() as usize].add(1);
    exchange.login = Some(Box::new(pass));
    authorized
}

async fn ask_service(exchange: &mut Exchange, service: &Service, mut question: Question) -> Result<Grant, Outcome> {
    let mut headers = std::mem::take(&mut question.headers);
    exchange.app.secrets.iter().for_each(|secrets| secrets.strip(&mut headers, None));
    exchange.admit(head_cost(None, &headers), service.connection_cost()).await.map_err(Outcome::Failed)?;
    let mut held = exchange.lease.charge();
    let asked = unless_shed(&exchange.lease, pin!(service.ask(headers, &mut held))).await.map_err(Outcome::Failed)?;
    let Answer { mut head, body } = asked.map_err(|error| match error {
        ServiceError::Untrusted => refused(Refusal::AuthUntrusted),
        ServiceError::Failed(failure) => unavailable(service, failure),
    })?;
    let signin_url = service.settings.signin_url.as_deref();
    if question.would_loop(head.status, signin_url) {
        return Err(refused(Refusal::SigninLoop));
    }
    question.judge(&mut head, signin_url).ok_or_else(|| {
        exchange.charge = Some(held);
        Outcome::Denied(Box::new(Response::from_parts(head, body.into())))
    })
}

fn unavailable(service: &Service, failure: Failure) -> Outcome {
    if failure.cause == Cause::Overloaded {
        return Outcome::Failed(failure);
    }
    Outcome::Refused(
        Refusal::AuthUnavailable,
        Some(format!("{}: {}", service.settings.url.site, failure.detail).into()),
    )
}
