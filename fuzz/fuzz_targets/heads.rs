//! The parsers for Host, the forwarded headers, Origin, Connection, Upgrade and translated URLs, through the policy.
//! The first byte picks the settings, and each line after it is a field.
#![no_main]

use std::net::IpAddr;
use std::sync::Arc;

use doorstep::policy::client::{Caller, Trust};
use doorstep::policy::host::Authority;
use doorstep::policy::peers::{AllowList, NetSet, Peer};
use doorstep::policy::request::{self, Verdict};
use doorstep::policy::{HttpRules, response};
use doorstep::settings::{UpstreamAddress, values};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Version};

const PEER: &str = "192.0.2.10";
const PUBLIC: &str = "app.example.org";

fn nets(net: &str) -> NetSet {
    values::net(net).into_iter().collect()
}

fn field(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
    Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choices, lines)) = bytes.split_first() else { return };
    let [is_trusted, has_url, rewrites_host, emit_forwarded, is_http2, is_switch] =
        std::array::from_fn(|bit| choices & (1 << bit) != 0);
    let rules = HttpRules {
        public_urls: values::public_url(&format!("https://{PUBLIC}/app")).into_iter().filter(|_| has_url).collect(),
        upstream_site: (has_url && rewrites_host).then(|| UpstreamAddress::parse("127.0.0.1:9119").unwrap().site()),
        emit_forwarded,
        ..HttpRules::default()
    };
    let trust = Trust { peers: (!is_trusted).then(NetSet::default), hops: nets("198.51.100.0/24") };
    let allow = AllowList { listed: Arc::new(nets(PEER)), ..AllowList::default() };
    let permit = allow.admit(Peer::new(PEER.parse().unwrap())).unwrap();
    let caller = Caller { permit, proxy_source: None, local: "192.0.2.2:9119".parse().unwrap(), is_tls: false };
    let fields: HeaderMap = lines.split(|&byte| byte == b'\n').filter_map(field).take(100).collect();

    let (mut head, ()) = Request::new(()).into_parts();
    (head.headers, head.version) = (fields.clone(), if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 });
    let Ok(Verdict::Forward(forward)) = request::judge(&mut head, Some(0), &caller, &trust, &rules) else { return };
    let only = |name| match head.headers.get_all(name).iter().collect::<Vec<_>>()[..] {
        [value] => value.to_str().unwrap(),
        _ => panic!("not one {name}"),
    };
    let client: IpAddr = only("x-forwarded-for").parse().unwrap();
    assert!(!client.is_loopback() && !client.is_unspecified() && client == client.to_canonical());
    assert!(is_trusted || client.to_string() == PEER);
    assert_eq!(only("x-real-ip"), client.to_string());
    assert!(matches!(only("x-forwarded-proto"), "http" | "https"));
    let host = Authority::parse(only("host").as_bytes()).unwrap();
    let (name, port) = if rewrites_host { ("127.0.0.1", 9119) } else { (PUBLIC, 443) };
    assert!(!has_url || host.name.eq_ignore_ascii_case(name) && host.port.unwrap_or(443) == port);
    assert!(head.headers.keys().all(|name| !name.as_str().starts_with("x_forwarded_") && name != "remote-user"));

    let (mut answer, ()) = Response::new(()).into_parts();
    (answer.headers, answer.status) =
        (fields, if is_switch { StatusCode::SWITCHING_PROTOCOLS } else { StatusCode::FOUND });
    let judged = response::judge(&mut answer, &forward, &rules);
    assert!(judged != response::ResponseShape::Switch || forward.upgrade.is_some());
});
