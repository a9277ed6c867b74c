use std::convert::Infallible;
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, JoinSet};

use super::{Body, Digest, free_address, until};

/// Hands each connection, and its number, to a function. Stopping it drops them all, as a kill would.
pub struct RawApp {
    pub address: SocketAddr,
    accepted: Arc<AtomicUsize>,
    listener: Arc<TcpListener>,
    task: JoinHandle<()>,
}

impl RawApp {
    pub fn start<F: Future<Output = ()> + Send + 'static>(
        serve: impl Fn(TcpStream, usize) -> F + Send + 'static,
    ) -> Self {
        Self::start_on(free_address(), serve)
    }

    pub fn start_on<F>(address: SocketAddr, serve: impl Fn(TcpStream, usize) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }.unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_send_buffer_size(128 << 10).unwrap();
        socket.bind(address).unwrap();
        let listener = Arc::new(socket.listen(4096).unwrap());
        let (address, accepted) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
        let (door, count) = (listener.clone(), accepted.clone());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = door.accept().await {
                connections.spawn(serve(stream, count.fetch_add(1, SeqCst)));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, accepted, listener, task }
    }

    /// Answers the first head on each connection with these bytes, and closes.
    pub fn answering(answer: &'static str) -> Self {
        Self::start(move |mut stream, _| async move {
            super::read_head(&mut stream).await;
            tokio::io::AsyncWriteExt::write_all(&mut stream, answer.as_bytes()).await.unwrap();
        })
    }

    pub fn echoing() -> Self {
        Self::start(|mut stream, _| async move {
            let (mut from, mut to) = stream.split();
            let _ = tokio::io::copy(&mut from, &mut to).await;
        })
    }

    pub fn connections(&self) -> usize {
        self.accepted.load(SeqCst)
    }

    pub async fn stop(&mut self) {
        // A close would leave it listening in any child that another test is starting.
        SockRef::from(&*self.listener).shutdown(Shutdown::Read).unwrap();
        self.task.abort();
        let _ = (&mut self.task).await;
    }
}

/// A request as the app received it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub target: String,
    /// Over HTTP/2, with `:authority` as `host`.
    pub headers: HeaderMap,
    pub body: Digest,
    /// `None` if the body ended in an error.
    pub trailers: Option<HeaderMap>,
}

impl Seen {
    /// All of its lines, joined by `|`.
    pub fn get(&self, name: &str) -> Option<String> {
        let lines: Vec<_> = self.headers.get_all(name).iter().map(|v| String::from_utf8_lossy(v.as_bytes())).collect();
        (!lines.is_empty()).then(|| lines.join("|"))
    }

    #[track_caller]
    pub fn has(&self, fields: &[(&str, &str)]) {
        for (name, value) in fields {
            assert_eq!(self.get(name).as_deref(), Some(*value), "{name} in {:?}", self.headers);
        }
    }

    #[track_caller]
    pub fn lacks(&self, names: &[&str]) {
        names.iter().for_each(|name| assert_eq!(self.get(name), None, "{name}"));
    }
}

pub struct State {
    pub seen: Mutex<Vec<Seen>>,
    /// Requests that have begun, and those of them that are still being answered.
    pub begun: AtomicUsize,
    pub open: AtomicUsize,
    /// A permit lets one `/hold` or `/cut` go on.
    pub release: Semaphore,
}

/// An HTTP app whose paths misbehave in different ways.
pub struct App {
    pub raw: RawApp,
    pub state: Arc<State>,
    is_h2c: bool,
}

impl App {
    pub fn start(is_h2c: bool) -> Self {
        Self::start_on(free_address(), is_h2c)
    }

    pub fn start_on(address: SocketAddr, is_h2c: bool) -> Self {
        let state =
            Arc::new(State { seen: Mutex::default(), begun: 0.into(), open: 0.into(), release: Semaphore::new(0) });
        Self { raw: Self::listen(address, state.clone(), is_h2c), state, is_h2c }
    }

    pub fn restart(&mut self) {
        self.raw = Self::listen(self.raw.address, self.state.clone(), self.is_h2c);
    }

    fn listen(address: SocketAddr, state: Arc<State>, is_h2c: bool) -> RawApp {
        RawApp::start_on(address, move |stream, _| {
            let state = state.clone();
            async move {
                let speaks_h2 = is_h2c && matches!(stream.peek(&mut [0; 1]).await, Ok(1)) && {
                    let mut start = [0; 3];
                    stream.peek(&mut start).await.is_ok() && &start == b"PRI"
                };
                serve(TokioIo::new(stream), state, speaks_h2).await;
            }
        })
    }

    pub fn serve_unix(&self, path: &std::path::Path) {
        let (listener, state) = (tokio::net::UnixListener::bind(path).unwrap(), self.state.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(TokioIo::new(stream), state.clone(), false));
            }
        });
    }

    pub fn begun(&self) -> usize {
        self.state.begun.load(SeqCst)
    }

    pub async fn await_open(&self, count: usize) {
        until("requests open at the app", async || self.state.open.load(SeqCst) == count).await;
    }

    pub fn release(&self) {
        self.state.release.add_permits(1);
    }

    pub async fn take_seen(&self) -> Seen {
        until("a request at the app", async || !self.state.seen.lock().unwrap().is_empty()).await;
        self.state.seen.lock().unwrap().pop().unwrap()
    }
}

async fn serve<T: hyper::rt::Read + hyper::rt::Write + Unpin + Send + 'static>(io: T, state: Arc<State>, is_h2: bool) {
    let service = service_fn(move |request| answer(request, state.clone()));
    let _ = if is_h2 {
        http2::Builder::new(TokioExecutor::new()).max_header_list_size(1 << 20).serve_connection(io, service).await
    } else {
        http1::Builder::new().max_headers(2000).serve_connection(io, service).with_upgrades().await
    };
}

struct Open(Arc<State>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, SeqCst);
    }
}

async fn answer(mut request: Request<Incoming>, state: Arc<State>) -> Result<Response<Body>, Infallible> {
    state.begun.fetch_add(1, SeqCst);
    state.open.fetch_add(1, SeqCst);
    let open = Open(state.clone());
    let upgrade = hyper::upgrade::on(&mut request);
    let (mut head, mut body) = request.into_parts();
    let mut response = Response::builder();
    for line in head.headers.get_all("x-reply") {
        let (name, value) = line.to_str().unwrap().split_once(": ").unwrap();
        response = response.header(name, value);
    }
    let path: Vec<String> = head.uri.path().split('/').skip(1).map(String::from).collect();
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    let (feed, fed) = Body::fed();
    match path[..] {
        ["early"] => return Ok(response.status(413).body(Body::text("too much")).unwrap()),
        ["deaf"] => std::future::pending().await,
        ["duplex"] => {
            tokio::spawn(async move {
                while let Some(Ok(frame)) = body.frame().await {
                    feed.data(frame.into_data().unwrap_or_default());
                }
            });
            return Ok(response.body(fed).unwrap());
        }
        _ => {}
    }

    if let Some(authority) = head.uri.authority().filter(|_| head.version == http::Version::HTTP_2) {
        head.headers.append("host", authority.as_str().parse().unwrap());
    }
    let target = if head.version == http::Version::HTTP_2 {
        head.uri.path_and_query().unwrap().to_string()
    } else {
        head.uri.to_string()
    };
    let protocol = head.headers.get("upgrade").cloned();
    // In a task of its own, so that a body which fails is still recorded.
    let record = async move {
        let (body, trailers) = Digest::read(&mut body).await;
        state.seen.lock().unwrap().push(Seen {
            method: head.method.to_string(),
            target,
            headers: head.headers,
            body,
            trailers,
        });
        body
    };
    let received = tokio::spawn(record).await.unwrap();

    let body = match (&path[..], protocol) {
        (_, Some(protocol)) => {
            tokio::spawn(async move {
                let Ok(upgraded) = upgrade.await else { return };
                let (mut from, mut to) = tokio::io::split(TokioIo::new(upgraded));
                let _ = tokio::io::copy(&mut from, &mut to).await;
                drop(open);
            });
            response = response.status(StatusCode::SWITCHING_PROTOCOLS).header("connection", "upgrade");
            response = response.header("upgrade", protocol);
            Body::none()
        }
        ([kind @ ("bytes" | "chunks"), length, seed], _) => {
            Body::noise(length.parse().unwrap(), seed.parse().unwrap(), *kind == "bytes")
        }
        (["status", status], _) => {
            response = response.status(*status);
            Body::none()
        }
        (["hold"], _) => {
            open.0.release.acquire().await.unwrap().forget();
            Body::text("released")
        }
        ([kind @ ("events" | "cut")], _) => {
            if *kind == "events" {
                response = response.header("content-type", "text/event-stream");
            }
            feed.data("first");
            tokio::spawn(async move {
                tokio::select! {
                    () = feed.abandoned() => {}
                    _ = open.0.release.acquire() => feed.fail(),
                }
            });
            fed
        }
        (["trailers"], _) => {
            response = response.header("trailer", "grpc-status");
            feed.data("body");
            feed.trailers(&[("grpc-status", "7")]);
            fed
        }
        _ => Body::text(format!("{received:?}")),
    };
    Ok(response.body(body).unwrap())
}
