//! The `auth.*` keys, and the commands that keep their files.

mod commands;
mod explain;
mod files;
mod forward;
mod guessing;
mod open_paths;
mod passwords;
mod people;
mod reload;
mod sessions;
mod settings;
mod shared_upstream;
mod siblings;
mod sign_in;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use doorstep::policy::login::entries::token_hash;

use crate::support::*;

/// Written by `htpasswd -B`, for the passwords `wonderland` and `builder`.
const ALICE: &str = "alice:$2y$05$W7LKPRl0SB7pt8abhPlunOX/HQ5lBulQjfjhovywbmO6PRcIR.Aje";
const BOB: &str = "bob:$2y$04$bm94ohbgWbLuP.1eKncwEOSuSzv8OFD1aV5AZJA2aUzFwOLVLDTIi";
/// Of the token `backup`.
const BEARER: &str = "Bearer doorstep_token_0123456789012345678901234567890123456789012";
const FILES: &str = "auth.users_file = 'users'\nauth.tokens_file = 'tokens'";
const SITE: &str = "public_url = 'https://app.example.org'";

fn basic(credentials: &str) -> String {
    format!("Basic {}", STANDARD.encode(credentials))
}

fn write_files(proxy: &Proxy) {
    proxy.write("users", format!("{ALICE}\n{BOB}\n"));
    proxy.write("tokens", format!("backup:{}\n", token_hash(&BEARER["Bearer ".len()..])));
    // A file that has rested is read without a pause.
    for name in ["users", "tokens"] {
        std::fs::File::open(proxy.path(name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
}

async fn start(wire: Wire, keys: &str) -> Rig {
    let mut rig = Rig::prepare(wire, keys);
    write_files(&rig.proxy);
    rig.proxy.launch(|_| {}).await;
    rig
}

/// With both files, at https://app.example.org.
async fn guarded(wire: Wire, keys: &str) -> Rig {
    start(wire, &format!("{keys}\n{FILES}\n{SITE}")).await
}

/// The `name=value` that a browser would send back.
fn cookie_of(reply: &Reply) -> String {
    assert_eq!(reply.status, 200, "{reply:?}");
    reply.get("set-cookie").unwrap().split(';').next().unwrap().to_owned()
}

async fn log_in(rig: &Rig, credentials: &str) -> String {
    let cookie = cookie_of(&rig.get("/", &[("authorization", &basic(credentials))]).await);
    rig.app.take_seen().await;
    cookie
}

fn upgrade_with(fields: &str) -> String {
    UPGRADE.replace("\r\n\r\n", &format!("\r\n{fields}\r\n\r\n"))
}

/// The status of an anonymous upgrade, and the connection.
async fn upgrade_at(address: std::net::SocketAddr, path: &str) -> (u16, tokio::net::TcpStream) {
    let mut stream = connect(NODE, address).await;
    (status_of(&ask(&mut stream, UPGRADE.replacen('/', path, 1)).await), stream)
}

const ORIGIN: (&str, &str) = ("origin", "https://app.example.org");
const PAGE: (&str, &str) = ("accept", "text/html,*/*");

async fn post_form(rig: &Rig, path: &str, fields: Fields<'_>, form: &str) -> Reply {
    let fields = [fields, &[ORIGIN, ("content-type", "application/x-www-form-urlencoded")]].concat();
    rig.client().await.fetch(&format!("POST {path}"), &fields, Body::text(form.to_owned())).await.unwrap()
}

/// The `Cookie` that a browser would send after this response.
fn jar_of(reply: &Reply) -> String {
    let cookies =
        reply.headers.get_all("set-cookie").iter().map(|line| line.to_str().unwrap().split(';').next().unwrap());
    cookies.filter(|cookie| !cookie.ends_with('=')).collect::<Vec<_>>().join("; ")
}

/// Through the form of the app at `base`.
async fn sign_in_at(rig: &Rig, base: &str, credentials: &str) -> String {
    let form = format!("username={}", credentials.replace(':', "&password="));
    let reply = post_form(rig, &format!("{base}/.doorstep/sign-in"), &[], &form).await;
    assert_eq!(reply.status, 303, "{reply:?}");
    jar_of(&reply)
}

async fn sign_in(rig: &Rig, credentials: &str) -> String {
    sign_in_at(rig, "", credentials).await
}

async fn status_at(rig: &Rig, path: &str, jar: &str) -> u16 {
    rig.get(path, &[("cookie", jar)]).await.status
}
