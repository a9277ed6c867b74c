//! Requests to a forward-auth service on a connection of their own, for the proxy's checks and for `doctor`.

use http::header::{ACCEPT, HOST, HeaderMap, HeaderValue, USER_AGENT};
use http::response::Parts;
use http::{Method, Request, Uri};

use crate::policy::client::Client;
use crate::policy::host::Site;
use crate::policy::login::forward::Question;
use crate::policy::login::trust_probe;
use crate::proxy::stream::Stream;
use crate::proxy::upstream::{AppTls, Cause, Connection, Failure, connector};
use crate::settings::{AppSettings, ServiceUrl};
use crate::text::Fault;
use crate::tls::client::{ServerTrust, server_name};

pub struct Endpoint {
    pub url: ServiceUrl,
    tls: Option<AppTls>,
}

impl Endpoint {
    /// `trust` is `Some` for an `https://` service.
    pub fn new(url: &ServiceUrl, trust: Option<ServerTrust>) -> Result<Self, Fault> {
        let tls = trust.map(|trust| server_name(&url.site.name).map(|name| AppTls::new(trust, name))).transpose()?;
        Ok(Self { url: url.clone(), tls })
    }

    pub async fn connect(&self) -> Result<Stream, Failure> {
        let stream = connector::to(&self.url.address).await?;
        let Some(tls) = &self.tls else { return Ok(stream) };
        tls.secure(stream).await.map_err(|failure| match failure.cause {
            Cause::NotTls => Cause::NotTls.because("it does not speak TLS"),
            _ => failure,
        })
    }

    /// The request for a question with these headers.
    pub fn request(&self, mut headers: HeaderMap) -> Request<()> {
        headers.insert(HOST, self.url.site.host().try_into().expect("a host has no control byte"));
        let mut request = Request::new(());
        (*request.uri_mut(), *request.headers_mut()) = (Uri::from(self.url.target.clone()), headers);
        request
    }

    async fn fetch_head(&self, request: Request<()>) -> Result<Parts, Failure> {
        let mut connection = Connection::open(self.connect().await?, false, None).await?;
        connection.send(&request.into_parts().0).await.map_err(|error| error.failure)
    }

    /// Asks about a browser that opens `path` with no credentials.
    pub async fn ask_anonymously(&self, site: &Site, path: &str) -> Result<Parts, Failure> {
        // Some services redirect only what calls itself a browser.
        let browser = [(ACCEPT, "text/html,*/*"), (USER_AGENT, "Mozilla/5.0 (compatible; doorstep)")];
        let headers = browser.map(|(name, value)| (name, HeaderValue::from_static(value))).into_iter().collect();
        let question = Question::new(&Method::GET, site, path, &headers, Client::EXAMPLE, &[]);
        self.fetch_head(self.request(question.headers)).await
    }

    /// Whether our `X-Forwarded-*` are shown to reach the service. `None` if no Traefik is found on the way.
    pub async fn is_trusted(&self, app: &AppSettings) -> Result<Option<bool>, Failure> {
        let example = Site::example();
        let site = app.http.public_urls.first().unwrap_or(&example);
        let path = format!("{}/", app.front_path(site));
        if let Some(probe) = trust_probe::request(site, &path).filter(|_| !app.http.public_urls.is_empty())
            // A service that is asked directly may hang up on a name that is not its own.
            && let Ok(response) = self.fetch_head(probe).await
            && let Some(is_trusted) = trust_probe::is_trusted(&response)
        {
            return Ok(Some(is_trusted));
        }
        let response = self.ask_anonymously(site, &path).await?;
        let (service, target) = (&self.url.site, self.url.target.path());
        if let Some(is_trusted) = trust_probe::is_trusted_by_redirect(&response, site, service, target) {
            return Ok(Some(is_trusted));
        }
        // A service answers at its own path whatever the Host, and Traefik does not.
        let Some(misnamed) = trust_probe::request(site, target) else { return Ok(None) };
        let is_traefik = self.fetch_head(misnamed).await.is_ok_and(|head| trust_probe::is_unrouted(&head));
        if !is_traefik || trust_probe::is_unrouted(&response) {
            return Ok(None);
        }
        // All that is left to show trust is that the name in the question changes the answer.
        Ok(Some(self.ask_anonymously(service, &path).await?.status != response.status))
    }
}
