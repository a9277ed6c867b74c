//! Bodies around the size at which they leave hyper for the relay. No byte may be lost, repeated, or given to another
//! request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use tokio::io::{AsyncWrite, BufReader};

use crate::support::*;

const THRESHOLD: usize = 128 * 1024;

on_wires!([http1, http1_tls, http1_to_https, http1_tls_to_https]:
    seeded_exchanges_keep_every_byte_with_its_request,
    both_connections_are_reused_and_every_byte_is_counted,
    a_relayed_body_that_is_cut_is_an_error_at_the_other_end,
    a_drain_lets_relayed_bodies_finish,
);

/// What the app does with a request.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Script {
    Plain,
    /// Follows its response with another, in the same write.
    Overlong,
    /// Announces a length, with a status or to a method that has no body.
    Bodiless(&'static str, u16),
    /// Responds 202 before it reads the upload.
    AcceptsEarly,
    /// Responds 413, and then discards whatever comes of the upload.
    RefusesEarly,
    Closes,
    Cuts,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    id: usize,
    script: Script,
    up: usize,
    down: usize,
}

/// Every body reads as a run of requests, so a remainder that is parsed shows at the app.
fn body(id: usize, length: usize) -> Vec<u8> {
    let lines =
        (0..).map(|line| format!("GET /smuggled/{id}/{line} HTTP/1.1\r\nHost: a\r\n{}\r\n", "X: y\r\n".repeat(150)));
    let mut bytes = lines.take(length / 900 + 1).collect::<String>().into_bytes();
    bytes.truncate(length);
    bytes
}

async fn write_in_pieces(
    to: &mut (impl AsyncWrite + Unpin),
    mut bytes: &[u8],
    random: &mut Rng,
) -> std::io::Result<()> {
    while !bytes.is_empty() {
        let most = random.choice([10, 1000, 20_000, 300_000]).unwrap();
        let (piece, rest) = bytes.split_at(random.usize(1..=most).min(bytes.len()));
        to.write_all(piece).await?;
        to.flush().await?;
        tokio::task::yield_now().await;
        bytes = rest;
    }
    Ok(())
}

impl Case {
    fn request(self) -> Vec<u8> {
        let method = if let Script::Bodiless(method, _) = self.script { method } else { "POST" };
        let head = format!("{method} /{} HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n", self.id, self.up);
        [head.into_bytes(), body(self.id, self.up)].concat()
    }

    fn status(self) -> u16 {
        match self.script {
            Script::Bodiless(_, status) => status,
            Script::AcceptsEarly => 202,
            Script::RefusesEarly => 413,
            _ => 200,
        }
    }

    fn response_body(self) -> Vec<u8> {
        body(self.id + 1_000_000, if matches!(self.script, Script::Bodiless(..)) { 0 } else { self.down })
    }

    async fn respond(self, stream: &mut impl Io) -> std::io::Result<()> {
        let close = if self.script == Script::Closes { "Connection: close\r\n" } else { "" };
        let head = format!(
            "HTTP/1.1 {} X\r\nX-Id: {}\r\n{close}Content-Length: {}\r\n\r\n",
            self.status(),
            self.id,
            self.down
        );
        let bytes = [head.into_bytes(), self.response_body()].concat();
        let (start, end) = bytes.split_at(bytes.len() - 4);
        write_in_pieces(stream, start, &mut Rng::with_seed(self.id as u64)).await?;
        match self.script {
            Script::Cuts => Ok(()),
            Script::Overlong => stream.write_all(&[end, b"HTTP/1.1 200 X\r\nX-Id: stolen\r\n\r\n"].concat()).await,
            _ => stream.write_all(end).await,
        }
    }

    /// Returns whether the proxy closes the connection after it.
    async fn assert_response(self, stream: &mut impl Io) -> bool {
        let head = read_head(stream).await;
        assert!(
            status_of(&head) == self.status() && head.contains(&format!("x-id: {}\r\n", self.id)),
            "{self:?}: {head}"
        );
        let expected = self.response_body();
        let mut got = vec![0; expected.len()];
        within("a body", stream.read_exact(&mut got)).await.unwrap();
        assert!(got == expected, "{self:?}");
        head.contains("connection: close")
    }
}

#[derive(Default)]
struct Record {
    cases: HashMap<String, Case>,
    /// Each request's target, and whether its body was whole and right.
    arrivals: Vec<(String, bool)>,
}

struct Scripted {
    rig: Rig,
    app: RawApp,
    record: Arc<Mutex<Record>>,
}

impl Scripted {
    async fn start(wire: Wire, keys: &str) -> Self {
        let record = Arc::<Mutex<Record>>::default();
        let shared = record.clone();
        let app = RawApp::start(move |stream, _| serve(BufReader::new(stream), shared.clone()));
        Self { rig: Rig::before(wire, app.address, keys).await, app, record }
    }

    fn case(&self, script: Script, up: usize, down: usize) -> Case {
        let cases = &mut self.record.lock().unwrap().cases;
        let case = Case { id: cases.len(), script, up, down };
        cases.insert(format!("/{}", case.id), case);
        case
    }

    async fn arrivals(&self, count: usize) -> Vec<(String, bool)> {
        until("requests at the app", async || self.record.lock().unwrap().arrivals.len() >= count).await;
        let mut arrivals = std::mem::take(&mut self.record.lock().unwrap().arrivals);
        arrivals.sort();
        arrivals
    }
}

async fn serve(mut stream: impl Io, record: Arc<Mutex<Record>>) {
    while let Some(target) = read_head(&mut stream).await.split(' ').nth(1).map(String::from) {
        let arrive = |is_right| record.lock().unwrap().arrivals.push((target.clone(), is_right));
        let Some(case) = record.lock().unwrap().cases.get(&target).copied() else { return arrive(false) };
        let is_early = matches!(case.script, Script::AcceptsEarly | Script::RefusesEarly);
        if is_early {
            case.respond(&mut stream).await.unwrap();
        }
        let mut got = vec![0; case.up];
        let is_right = stream.read_exact(&mut got).await.is_ok() && got == body(case.id, case.up);
        arrive(is_right || case.script == Script::RefusesEarly);
        let has_responded = is_right && (is_early || case.respond(&mut stream).await.is_ok());
        if !has_responded || matches!(case.script, Script::Closes | Script::Cuts) {
            return;
        }
    }
}

async fn seeded_exchanges_keep_every_byte_with_its_request(wire: Wire) {
    use Script::*;
    let (scripted, mut random) = (Scripted::start(wire, "").await, Rng::with_seed(4));
    let scripts = [Plain, Plain, Plain, Overlong, AcceptsEarly, RefusesEarly, Closes];
    let bodiless = [Bodiless("HEAD", 200), Bodiless("POST", 204), Bodiless("GET", 304)];
    for _ in 0..40 {
        let mut next_case = || {
            let mut size = || match random.u8(..6) {
                0 => random.usize(..20),
                1 => THRESHOLD + random.usize(..400_000),
                2 => THRESHOLD - 9000 + random.usize(..18_000),
                _ => THRESHOLD - 2 + random.usize(..5),
            };
            let (up, down) = (size(), size());
            let script = *random.choice(scripts.iter().chain(&bodiless).collect::<Vec<_>>()).unwrap();
            // An app that responds early waits for the proxy to take that, so the response is short.
            scripted.case(script, up, if matches!(script, AcceptsEarly | RefusesEarly) { down % 100 } else { down })
        };
        let cases = [next_case(), next_case(), next_case()];
        let (from, mut to) = tokio::io::split(scripted.rig.stream().await);
        let (mut from, mut answered) = (tokio::io::join(BufReader::new(from), tokio::io::sink()), Vec::new());
        let pipelined = cases.map(Case::request).concat();
        let (_, ()) = tokio::join!(write_in_pieces(&mut to, &pipelined, &mut random), async {
            for case in cases {
                answered.push((format!("/{}", case.id), true));
                if case.assert_response(&mut from).await {
                    assert_eq!(case.script, RefusesEarly, "only a refused upload ends the connection");
                    return assert_closed_silently(&mut from).await;
                }
            }
        });
        answered.sort();
        assert_eq!(scripted.arrivals(answered.len()).await, answered, "{cases:?}");
    }
}

async fn both_connections_are_reused_and_every_byte_is_counted(wire: Wire) {
    let scripted = Scripted::start(wire, "access_log = true\n---").await;
    let (mut stream, mut sent) = (scripted.rig.stream().await, 0);
    for (up, down) in [(0, 900_000), (900_000, 0), (900_000, 900_000), (0, 0)] {
        let case = scripted.case(Script::Plain, up, down);
        write(&mut stream, case.request()).await;
        assert!(!case.assert_response(&mut stream).await);
        let (before, probe) = (scripted.app.connections(), scripted.case(Script::Bodiless("GET", 204), 0, 0));
        write(&mut stream, probe.request()).await;
        assert!(!probe.assert_response(&mut stream).await);
        assert_eq!(scripted.app.connections(), before, "after {case:?}");
        sent += (case.request().len() + probe.request().len()) as u64;
    }
    let proxy = &scripted.rig.proxy;
    proxy.await_count("/bytes_received", sent).await;
    assert!((1_800_000..1_801_000).contains(&proxy.count("/bytes_sent").await));
    assert_eq!((proxy.count("/requests/2xx").await, proxy.count("/connections_accepted").await), (8, 1));
    proxy.await_logs("status=200 bytes=900000", 2).await;
}

async fn a_relayed_body_that_is_cut_is_an_error_at_the_other_end(wire: Wire) {
    let scripted = Scripted::start(wire, "").await;
    let (mut stream, cut) = (scripted.rig.stream().await, scripted.case(Script::Cuts, 0, 900_000));
    write(&mut stream, [cut.request(), scripted.case(Script::Plain, 0, 1).request()].concat()).await;
    read_head(&mut stream).await;
    assert_eq!(read_to_close(&mut stream).await.0.len(), 900_000 - 4);
    scripted.rig.proxy.await_count("/upstream_errors/body_cut", 1).await;
    assert_eq!(scripted.arrivals(1).await, [("/0".into(), true)]);

    let (mut stream, request) = (scripted.rig.stream().await, scripted.case(Script::Plain, 900_000, 0).request());
    write(&mut stream, &request[..request.len() - 1]).await;
    stream.shutdown().await.unwrap();
    assert_eq!(scripted.arrivals(1).await, [("/2".into(), false)]);
}

async fn a_drain_lets_relayed_bodies_finish(wire: Wire) {
    let mut scripted = Scripted::start(wire, "drain_timeout = '1h'\n---").await;
    let (download, upload) = (scripted.case(Script::Plain, 0, 12_000_000), scripted.case(Script::Plain, 900_000, 0));
    let (mut downloading, mut uploading) = (scripted.rig.stream().await, scripted.rig.stream().await);
    write(&mut downloading, download.request()).await;
    write(&mut uploading, &upload.request()[..500_000]).await;
    let proxy = &mut scripted.rig.proxy;
    until("both to be under way", async || {
        proxy.count("/bytes_received").await > 500_000 && proxy.count("/bytes_sent").await > 0
    })
    .await;
    proxy.signal(rustix::process::Signal::TERM);
    proxy.await_log("stopping").await;
    write(&mut uploading, &upload.request()[500_000..]).await;
    assert!(upload.assert_response(&mut uploading).await);
    download.assert_response(&mut downloading).await;
    assert_eq!(proxy.exit_code().await, Some(0));
}

/// Only a relayed body is given a pipe, which takes two descriptors beside the two sockets.
#[tokio::test]
async fn a_large_upload_is_spliced() {
    for start in ["\r\n", "\r\nabc", "Expect: 100-continue\r\n\r\n"] {
        let rig = Rig::start(Wire::PLAIN, "").await;
        let mut stream = rig.stream().await;
        write(&mut stream, format!("PUT /deaf HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000000\r\n{start}")).await;
        rig.app.await_open(1).await;
        tokio::select! {
            _ = async { while stream.write_all(&[0; 1 << 16]).await.is_ok() {} } => panic!("the upload was cut"),
            () = until("a pipe", async || rig.proxy.status().await["apps"][0]["share"]["descriptors"] == 4) => {}
        }
    }
}
