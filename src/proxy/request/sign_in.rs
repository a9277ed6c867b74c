//! Serves the login's own pages. No request for them reaches the app.

use std::pin::pin;
use std::time::{Instant, SystemTime};

use http_body_util::{BodyExt, Limited};
use hyper::body::Body;
use tokio::time::timeout;

use super::exchange::Exchange;
use super::password::{check_password, refuse};
use super::respond::Outcome;
use super::room::{head_cost, unless_shed};
use crate::policy::login::Now;
use crate::policy::login::form::{Form, MAX_FORM_BYTES};
use crate::policy::refusal::Refusal;
use crate::policy::request::{PageRequest, Unproven};
use crate::proxy::budget::Cost;
use crate::proxy::hyper_compat::small_frames::PeerBody;
use crate::proxy::login::{Login, random};

fn now() -> Now {
    Now::new(Instant::now(), SystemTime::now())
}

pub async fn serve_own_page(
    exchange: &mut Exchange,
    login: &Login,
    request: &Unproven<'_, '_>,
    body: &mut PeerBody,
) -> Outcome {
    match request.examine_own_page(&login.roster, now()) {
        Ok(PageRequest::Show(page)) => Outcome::Answered(page, "login_page"),
        Ok(PageRequest::SignIn) => sign_in(exchange, login, request, body).await.unwrap_or_else(|refused| refused),
        Ok(PageRequest::SignOut) => {
            request.end_sessions(&login.roster, now());
            login.sessions.cut_ended();
            let is_stored = login.sessions.store().await;
            Outcome::Answered(request.signed_out(is_stored, &login.roster).into(), "signed_out")
        }
        Err(refusal) => refuse(exchange, login, request, refusal, None),
    }
}

async fn sign_in(
    exchange: &mut Exchange,
    login: &Login,
    request: &Unproven<'_, '_>,
    body: &mut PeerBody,
) -> Result<Outcome, Outcome> {
    let head = head_cost(Some(&request.head().uri), &request.head().headers);
    let form = read_form(exchange, head, body)
        .await?
        .ok_or_else(|| refuse(exchange, login, request, Refusal::BadForm, None))?;
    let attempt = request.form_attempt(&form, &login.roster).map_err(|refusal| Outcome::Refused(refusal, None))?;
    let grant = check_password(exchange, login, request, attempt, Some(&form)).await?;
    let response =
        random().zip(random()).and_then(|random| request.sign_in(grant, &form, random, &login.roster, now()));
    let response = response.ok_or(Outcome::Refused(Refusal::Overloaded, None))?;
    login.sessions.cut_ended();
    login.sessions.store().await;
    Ok(Outcome::Answered(response.into(), "signed_in"))
}

/// `None` if it is too large, too slow or no form of ours.
async fn read_form(exchange: &mut Exchange, head: Cost, body: &mut PeerBody) -> Result<Option<Form>, Outcome> {
    if body.size_hint().lower() > MAX_FORM_BYTES as u64 {
        return Ok(None);
    }
    exchange.admit(head, Cost::bytes(2 * MAX_FORM_BYTES as u64)).await.map_err(Outcome::Failed)?;
    let read = async {
        // Each piece is copied at once, since a tiny one would keep a whole read buffer alive.
        let (mut body, mut bytes) = (Limited::new(body, MAX_FORM_BYTES), Vec::new());
        while let Some(frame) = body.frame().await {
            bytes.extend_from_slice(&frame.ok()?.into_data().unwrap_or_default());
        }
        Some(bytes)
    };
    let reading = pin!(timeout(exchange.app.settings.timeouts.header, read));
    let bytes = unless_shed(&exchange.lease, reading).await.map_err(Outcome::Failed)?.ok().flatten();
    exchange.has_unsent_body = bytes.is_none();
    Ok(bytes.as_deref().and_then(Form::parse))
}
