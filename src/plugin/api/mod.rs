//! Requests to the API server. Each has a deadline, and [`Cluster`] only reads.

mod config;
mod connection;
mod discovery;
mod error;
mod self_signed;

use futures_util::{StreamExt, stream};
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use serde::de::DeserializeOwned;

pub use config::load as load_config;
pub use connection::ApiConnection;
pub use discovery::Resource;
pub use error::ApiError;

use super::Error;
use super::access::Access;
use super::object::{Kind, Live, Object, ObjectRef, SECRET};
use discovery::Catalog;

/// A namespace, or `None` for all of them.
pub type NamespaceScope<'a> = Option<&'a str>;

/// A connection, and the kinds that its server offers.
pub struct Cluster {
    connection: ApiConnection,
    pub catalog: Catalog,
}

impl Cluster {
    pub async fn open(access: &Access) -> Result<Self, Error> {
        let connection = ApiConnection::open(access).await?;
        let catalog = Catalog::fetch(&connection).await?;
        Ok(Self { connection, catalog })
    }

    /// The namespace from `-n`, or else the context's.
    pub fn namespace(&self) -> &str {
        self.connection.client.default_namespace()
    }

    /// Lists whole objects.
    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: Kind<'_>,
        scope: NamespaceScope<'_>,
    ) -> Result<Vec<T>, ApiError> {
        assert_ne!(kind, SECRET, "a Secret's values are never fetched");
        let request = self.request(kind, scope)?;
        self.connection.pages(ListParams::default(), |params| request.list(params), |_| true).await
    }

    /// Lists metadata alone, holding on only to the objects that `keep` picks.
    pub async fn list_metadata(
        &self,
        kind: Kind<'_>,
        scope: NamespaceScope<'_>,
        keep: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Live>, ApiError> {
        let request = self.request(kind, scope)?;
        let objects =
            self.connection.pages(ListParams::default(), |params| request.list_metadata(params), keep).await?;
        Ok(objects.into_iter().map(|object| Live::new(kind, object.metadata)).collect())
    }

    /// Fetches an object if it exists. Of a Secret, only the metadata is asked for.
    pub async fn get(&self, object: &ObjectRef) -> Result<Option<Object>, Error> {
        self.try_get(object).await.map_err(|error| error.during(format_args!("read {object}")))
    }

    /// As [`Self::get`], for a caller that can go on after some errors.
    pub async fn try_get(&self, object: &ObjectRef) -> Result<Option<Object>, ApiError> {
        let fetch = async {
            let request = self.request(object.kind(), Some(&object.namespace))?;
            let get = if object.kind() == SECRET { Request::get_metadata } else { Request::get };
            let name = path_segment(&object.name);
            self.connection.fetch(|| get(&request, &name, &GetParams::default())).await
        };
        match fetch.await {
            Err(ApiError::NotFound | ApiError::NotInstalled) => Ok(None),
            fetched => fetched.map(Some),
        }
    }

    /// Fetches those of `objects` that exist.
    pub async fn get_existing(&self, objects: impl IntoIterator<Item = ObjectRef>) -> Result<Vec<Live>, Error> {
        let fetch = async |object: ObjectRef| {
            let found = self.get(&object).await?;
            Ok(found.map(|found| Live { object, meta: found.metadata }))
        };
        concurrently(objects, fetch).await.into_iter().filter_map(Result::transpose).collect()
    }

    fn request(&self, kind: Kind, scope: NamespaceScope) -> Result<Request, ApiError> {
        let Resource { group, version, plural, namespaced, .. } = self.catalog.find(kind)?;
        let root = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        Ok(Request::new(match scope {
            Some(namespace) if *namespaced => format!("{root}/namespaces/{}/{plural}", path_segment(namespace)),
            _ => format!("{root}/{plural}"),
        }))
    }
}

/// Runs `fetch` on each item, a few at a time, and keeps their order.
pub async fn concurrently<T, F: Future>(items: impl IntoIterator<Item = T>, fetch: impl Fn(T) -> F) -> Vec<F::Output> {
    stream::iter(items).map(fetch).buffered(16).collect().await
}

/// Some names come from other objects' fields, where nothing keeps out a `/` or a `?`.
fn path_segment(name: &str) -> String {
    let encode = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    name.bytes().map(encode).collect()
}
