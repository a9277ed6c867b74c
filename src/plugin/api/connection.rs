//! Single requests and paged lists.

use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use kube::core::ListMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{ApiError, config, self_signed};
use crate::plugin::Error;
use crate::plugin::access::Access;

const PAGE_SIZE: u32 = 500;
const BUSY_PAUSE: Duration = Duration::from_millis(500);

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Deserialize)]
struct ListPage<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

pub struct ApiConnection {
    pub client: Client,
    /// The server's URL, for messages.
    pub server: String,
    timeout: Duration,
}

impl ApiConnection {
    pub async fn open(access: &Access) -> Result<Self, Error> {
        Self::new(config::load(access).await?, access.request_timeout)
    }

    pub fn new(mut config: kube::Config, timeout: Duration) -> Result<Self, Error> {
        // kube's own retries would hide a 503 behind our timeout.
        config.default_retry = false;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = self_signed::client(config)
            .map_err(|error| Error::Failed(format!("cannot set up the connection to {server}: {error}")))?;
        Ok(Self { client, server, timeout })
    }

    /// Makes a request within the timeout, and again while the server asks us to slow down.
    pub async fn bounded<T>(&self, request: impl AsyncFn() -> kube::Result<T>) -> Result<T, ApiError> {
        let mut problem = "did not answer";
        let attempts = async {
            loop {
                match request().await {
                    Err(kube::Error::Api(status)) if status.code == 429 => problem = "was too busy (429) to answer",
                    answer => return answer.map_err(|error| ApiError::new(error, &self.server)),
                }
                tokio::time::sleep(BUSY_PAUSE).await;
            }
        };
        let answer = tokio::time::timeout(self.timeout, attempts).await;
        answer.unwrap_or_else(|_| {
            let timeout = humantime::format_duration(self.timeout);
            Err(ApiError::Failed(format!("{} {problem} within {timeout} (--request-timeout)", self.server)))
        })
    }

    pub async fn fetch<T: DeserializeOwned>(&self, build: impl Fn() -> Built) -> Result<T, ApiError> {
        self.bounded(async || self.client.request(build().map_err(kube::Error::BuildRequest)?).await).await
    }

    /// Fetches every page of a list. One failed page fails the list: half of one would look like missing objects.
    pub async fn pages<T: DeserializeOwned>(
        &self,
        params: ListParams,
        build: impl Fn(&ListParams) -> Built,
        keep: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, ApiError> {
        let mut params = params.limit(PAGE_SIZE);
        let mut items = Vec::new();
        loop {
            let page: ListPage<T> = self.fetch(|| build(&params)).await?;
            items.extend(page.items.into_iter().flatten().filter(&keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(items);
            }
        }
    }
}
