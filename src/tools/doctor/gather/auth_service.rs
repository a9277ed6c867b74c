//! Asks the forward-auth service about an anonymous visitor, as the proxy would.

use std::time::Duration;

use http::StatusCode;
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use tokio::time::{Instant, timeout_at};

use super::host_probe;
use crate::policy::host::Site;
use crate::proxy::login::service_probe::Endpoint;
use crate::settings::{AppSettings, ForwardAuth};
use crate::tools::doctor::facts::{ServiceAnswer, ServiceProbe};

/// The timeout for all questions about one app together.
const TIMEOUT: Duration = Duration::from_secs(15);

/// The service may have other rules for each host.
pub async fn each_host(app: &AppSettings) -> Vec<ServiceProbe> {
    let Some(service) = app.auth.as_ref().and_then(|auth| auth.forward.as_ref()) else { return Vec::new() };
    let (deadline, mut probes) = (Instant::now() + TIMEOUT, Vec::new());
    for site in host_probe::rules(app).public_urls {
        let answer = timeout_at(deadline.min(Instant::now() + service.timeout), ask(app, service, &site)).await;
        probes.push(ServiceProbe { site, answer: answer.unwrap_or(Err("timed out".into())) });
    }
    probes
}

async fn ask(app: &AppSettings, service: &ForwardAuth, site: &Site) -> Result<ServiceAnswer, String> {
    let endpoint = service.trust().and_then(|trust| Endpoint::new(&service.url, trust)).map_err(|fault| fault.what)?;
    let response =
        endpoint.ask_anonymously(site, &format!("{}/", site.path)).await.map_err(|failure| failure.detail)?;
    let is_trusted = endpoint.is_trusted(app).await.map_err(|failure| failure.detail)?;
    let is_page = response.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let leads_on = is_page || response.headers.contains_key(WWW_AUTHENTICATE) || service.signin_url.is_some();
    let is_dead_end = response.status == StatusCode::UNAUTHORIZED && !leads_on;
    Ok(ServiceAnswer { status: response.status, is_dead_end, is_trusted })
}
