//! The app's 1xx responses, before its final one.

use std::sync::Arc;

use http::{Request, StatusCode, Version};
use tracing::info;

use super::exchange::Exchange;
use crate::policy::request::Forward;
use crate::policy::response;
use crate::proxy::body::RequestBody;

/// Lets the app's 100 release an upload, and passes any other 1xx on to a peer that can be sent one.
pub fn watch(exchange: &Exchange, request: &mut Request<RequestBody>, forward: &Forward<'_>) {
    let upload = exchange.upload.as_ref().map(Arc::downgrade);
    let downstream = (exchange.version == Version::HTTP_11).then(|| exchange.downstream.clone());
    let app = exchange.app.clone();
    let public = forward.site.filter(|_| app.settings.http.upstream_site.is_some()).cloned();
    hyper::ext::on_informational(request, move |interim| match &downstream {
        _ if interim.status() == StatusCode::CONTINUE => {
            upload.iter().filter_map(|upload| upload.upgrade()).for_each(|upload| upload.mark_continue());
        }
        Some(downstream) => {
            let mut fields = interim.headers().clone();
            response::clean_extra_fields(&mut fields);
            if let Some((upstream, public)) = app.settings.http.upstream_site.as_ref().zip(public.as_ref()) {
                response::translate(&mut fields, upstream, public, public);
            }
            downstream.insertions.add_interim(interim.status(), &fields);
        }
        None if app.stats.is_first_dropped_interim() => {
            let status = interim.status().as_u16();
            info!(
                app = app.name(),
                "dropped the app's {status}, since only an HTTP/1.1 peer can be sent a 1xx response"
            );
        }
        None => {}
    });
}
