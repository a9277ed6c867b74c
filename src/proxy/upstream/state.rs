//! What is kept of an app's upstream from one request to the next, and over reloads that leave its address alone.

use super::connection::Connection;
use super::connector;
use super::failure::Failure;
use super::pool::Pool;
use crate::proxy::stream::Stream;
use crate::settings::AppSettings;

#[derive(Default)]
pub struct Upstream {
    pub pool: Pool,
}

impl Upstream {
    pub async fn connect(&self, app: &AppSettings) -> Result<Stream, Failure> {
        connector::with_retries(app).await
    }

    pub async fn connect_http(&self, app: &AppSettings, is_http2: bool) -> Result<Box<Connection>, Failure> {
        Connection::open(self.connect(app).await?, is_http2).await
    }
}
