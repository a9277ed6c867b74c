use std::io;
use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinHandle;

use super::{Body, HOST, within};

pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

pub type Fields<'a> = &'a [(&'a str, &'a str)];

pub const GET: &str = "GET / HTTP/1.1\r\nHost: app.example.org\r\n\r\n";
pub const UPGRADE: &str =
    "GET / HTTP/1.1\r\nHost: app.example.org\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";

pub async fn try_connect(from: IpAddr, to: SocketAddr) -> io::Result<TcpStream> {
    let socket = if to.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    if from != super::NODE {
        socket.bind((from, 0).into())?;
    }
    socket.set_nodelay(true)?;
    socket.connect(to).await
}

pub async fn connect(from: IpAddr, to: SocketAddr) -> TcpStream {
    try_connect(from, to).await.unwrap()
}

/// Closes it with a reset.
pub fn reset(stream: TcpStream) {
    socket2::SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO)).unwrap();
}

pub async fn write(stream: &mut impl Io, bytes: impl AsRef<[u8]>) {
    stream.write_all(bytes.as_ref()).await.unwrap();
    stream.flush().await.unwrap();
}

/// Up to the blank line, or whatever came before the end.
pub async fn read_head(stream: &mut impl Io) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let Ok(byte) = within("a head", stream.read_u8()).await else { break };
        head.push(byte);
    }
    String::from_utf8_lossy(&head).into_owned()
}

/// Sends a request, and reads an answer whose length is announced.
pub async fn ask(stream: &mut impl Io, request: impl AsRef<[u8]>) -> String {
    let _ = stream.write_all(request.as_ref()).await;
    let _ = stream.flush().await;
    let head = read_head(stream).await;
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    within("a body", stream.read_exact(&mut body)).await.unwrap();
    head + &String::from_utf8_lossy(&body)
}

/// The status of a raw answer, or 0 if there was none.
pub fn status_of(answer: &str) -> u16 {
    answer.get(9..12).and_then(|status| status.parse().ok()).unwrap_or(0)
}

/// Everything up to the close, and whether that was clean.
pub async fn read_to_close(stream: &mut impl Io) -> (String, io::Result<()>) {
    let mut bytes = Vec::new();
    let end = within("a close", stream.read_to_end(&mut bytes)).await;
    (String::from_utf8_lossy(&bytes).into_owned(), end.map(drop))
}

#[track_caller]
pub fn assert_closed_silently(stream: &mut impl Io) -> impl Future<Output = ()> {
    let caller = std::panic::Location::caller();
    async move { assert_eq!(read_to_close(stream).await.0, "", "at {caller}") }
}

pub async fn assert_echoes(stream: &mut impl Io, text: &str) {
    write(stream, text).await;
    let mut back = vec![0; text.len()];
    within("an echo", stream.read_exact(&mut back)).await.unwrap();
    assert_eq!(back, text.as_bytes());
}

pub async fn upgrade<T: Io>(mut stream: T) -> T {
    assert_eq!(status_of(&ask(&mut stream, UPGRADE).await), 101);
    assert_echoes(&mut stream, "open").await;
    stream
}

pub fn header_map(fields: Fields<'_>) -> HeaderMap {
    let field = |name: &str, value: &str| {
        (name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.as_bytes()).unwrap())
    };
    fields.iter().map(|(name, value)| field(name, value)).collect()
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub async fn read(response: Response<Incoming>) -> hyper::Result<Self> {
        let (head, body) = response.into_parts();
        let text = String::from_utf8_lossy(&within("a body", body.collect()).await?.to_bytes()).into_owned();
        Ok(Self { status: head.status.as_u16(), headers: head.headers, text })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The proxy's own answer, for this reason.
    #[track_caller]
    pub fn is_refusal(&self, status: u16, reason: &str) {
        let field = self.get("proxy-status").unwrap_or_default();
        assert!(field.starts_with("doorstep; error=") && field.ends_with(&format!("details=\"{reason}\"")), "{self:?}");
        assert_eq!((self.status, self.get("content-type")), (status, Some("text/plain; charset=utf-8")));
    }
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

/// One connection.
pub struct Client {
    sender: Sender,
    task: Option<JoinHandle<hyper::Result<()>>>,
}

impl Drop for Client {
    fn drop(&mut self) {
        self.task.iter().for_each(JoinHandle::abort);
    }
}

impl Client {
    pub async fn over(io: impl Io + 'static, is_http2: bool) -> hyper::Result<Self> {
        Ok(if is_http2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(io)).await?;
            Self { sender: Sender::Http2(sender), task: Some(tokio::spawn(connection)) }
        } else {
            let (sender, connection) = http1::Builder::new().max_headers(256).handshake(TokioIo::new(io)).await?;
            Self { sender: Sender::Http1(sender), task: Some(tokio::spawn(connection)) }
        })
    }

    /// On the same HTTP/2 connection.
    pub fn for_another_stream(&self) -> Self {
        let Sender::Http2(sender) = &self.sender else { panic!("HTTP/1 has no streams") };
        Self { sender: Sender::Http2(sender.clone()), task: None }
    }

    /// `line` is a method and a target. Host is [`HOST`] unless given.
    pub async fn send(&mut self, line: &str, fields: Fields<'_>, body: Body) -> hyper::Result<Response<Incoming>> {
        let (method, target) = line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).body(body).unwrap();
        *request.headers_mut() = header_map(fields);
        let host = request.headers_mut().remove("host").unwrap_or(HeaderValue::from_static(HOST));
        let answer = async {
            match &mut self.sender {
                Sender::Http1(sender) => {
                    *request.uri_mut() = target.parse().unwrap();
                    request.headers_mut().insert("host", host);
                    if hyper::body::Body::size_hint(request.body()).exact().is_none() {
                        request.headers_mut().insert("transfer-encoding", HeaderValue::from_static("chunked"));
                    }
                    sender.ready().await?;
                    sender.send_request(request).await
                }
                Sender::Http2(sender) => {
                    *request.uri_mut() = format!("http://{}{target}", host.to_str().unwrap()).parse().unwrap();
                    sender.send_request(request).await
                }
            }
        };
        within(line, answer).await
    }

    pub async fn fetch(&mut self, line: &str, fields: Fields<'_>, body: Body) -> hyper::Result<Reply> {
        Reply::read(self.send(line, fields, body).await?).await
    }

    pub async fn get(&mut self, target: &str, fields: Fields<'_>) -> Reply {
        self.fetch(&format!("GET {target}"), fields, Body::none()).await.unwrap()
    }

    pub fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }

    pub async fn closed(&self) {
        super::until("the proxy to close the connection", async || self.is_closed()).await;
    }
}

pub async fn next_data(body: &mut Incoming) -> String {
    let frame = within("a chunk", body.frame()).await.unwrap().unwrap();
    String::from_utf8_lossy(&frame.into_data().unwrap()).into_owned()
}

/// Over HTTP/2, with a window of 1,000 bytes that opens only as [`read_narrowly`] reads.
pub async fn narrow_window_get(io: impl Io + 'static, target: &str) -> h2::RecvStream {
    let handshake = h2::client::Builder::new().initial_window_size(1000).handshake::<_, bytes::Bytes>(io);
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let request = Request::get(format!("http://{HOST}{target}")).body(()).unwrap();
    within("a head", sender.send_request(request, true).unwrap().0).await.unwrap().into_body()
}

pub async fn read_narrowly(body: &mut h2::RecvStream) -> super::Digest {
    let mut digest = super::Digest::default();
    while let Some(data) = within("a chunk", body.data()).await {
        let data = data.unwrap();
        digest.add(&data);
        body.flow_control().release_capacity(data.len()).unwrap();
    }
    digest
}
