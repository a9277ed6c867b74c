//! hyper writes `Sec-Websocket-Key`, but some apps compare names by case and know only `Sec-WebSocket-Key`, as Traefik
//! writes it. hyper's map of spellings is private, but it travels in the extensions of a request that hyper has parsed.
//!
//! Needed by `websocket_headers_keep_their_usual_spelling`.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{LazyLock, Mutex};
use std::task::{Context, Waker};

use http::{Extensions, Request, Response};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use crate::sync::lock;

/// The map has one spelling for each line of a name.
const LINES_PER_NAME: usize = 8;

pub static WEBSOCKET_SPELLINGS: LazyLock<Extensions> = LazyLock::new(|| {
    let names = ["Key", "Version", "Protocol", "Extensions", "Accept"];
    let fields = names.map(|name| format!("Sec-WebSocket-{name}: x\r\n").repeat(LINES_PER_NAME)).concat();
    let head = format!("GET / HTTP/1.1\r\n{fields}\r\n");
    let found = Mutex::new(Extensions::new());
    let service = service_fn(|request: Request<_>| {
        lock(&found).clone_from(request.extensions());
        std::future::pending::<Result<Response<String>, Infallible>>()
    });
    let io = TokioIo::new(tokio::io::join(head.as_bytes(), Vec::new()));
    // All of the head is there, so one poll parses it.
    let _ = pin!(http1::Builder::new().preserve_header_case(true).serve_connection(io, service))
        .poll(&mut Context::from_waker(Waker::noop()));
    std::mem::take(&mut *lock(&found))
});
