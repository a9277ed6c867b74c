//! Seeded property tests of the policy.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use doorstep::policy::HttpRules;
use doorstep::policy::client::{Caller, Trust};
use doorstep::policy::peers::{AllowList, Peer};
use doorstep::policy::request::{Verdict, judge};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use ipnet::IpNet;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const NODE: &str = "192.0.2.10";
const VISITOR: &str = "203.0.113.7";
/// Every value that the client writes holds this, so that it can be looked for.
const MARK: &str = "forged";

const STRIPPED: &[&str] = &[
    "x-forwarded-for",
    "x-real-ip",
    "x-forwarded-user",
    "x-forwarded-ssl",
    "x-forwarded-proto",
    "x-forwarded-port",
    "forwarded",
    "x-forwarded",
    "forwarded-for",
    "x-original-forwarded-for",
    "client-ip",
    "x-client-ip",
    "x-cluster-client-ip",
    "fastly-client-ip",
    "cf-access-authenticated-user-email",
    "true-client-ip",
    "cf-connecting-ip",
    "x-scheme",
    "x-script-name",
    "x-original-url",
    "x-rewrite-url",
    "proxy",
    "remote-user",
    "remote-groups",
    "remote-name",
    "remote-email",
    "x-remote-user",
    "x-auth-request-user",
    "x-authentik-uid",
    "x-webauth-user",
    "tailscale-user-login",
];

/// From small corners of each family, so that networks nest and addresses hit them.
fn address() -> impl Strategy<Value = IpAddr> {
    let v4 = (select(vec![0, 0x0A00_0000, 0xFFFF_FE00u32]), 0..512u32).prop_map(|(base, n)| Ipv4Addr::from(base + n));
    let v6 = (select(vec![0, 0x2001_0db8 << 96, u128::MAX - 511]), 0..512u128)
        .prop_map(|(base, n)| Ipv6Addr::from(base + n));
    prop_oneof![v4.clone().prop_map(IpAddr::V4), v6.prop_map(IpAddr::V6), v4.prop_map(|v4| v4.to_ipv6_mapped().into())]
}

fn net() -> impl Strategy<Value = IpNet> {
    (address(), prop_oneof![20 => 0..10u8, 1 => 0..=32u8]).prop_map(|(address, host_bits)| {
        IpNet::new(address, IpNet::from(address).max_prefix_len() - host_bits).unwrap().trunc()
    })
}

/// A stripped name in some letter case, with some hyphens turned into other symbols.
fn disguised_name() -> impl Strategy<Value = String> {
    (select(STRIPPED), any::<u64>()).prop_map(|(name, bits)| {
        let disguise = |(index, c): (usize, char)| match (bits >> index & 1, c) {
            (1, '-') => ['_', '_', '.', '~'][(bits >> 62) as usize],
            (1, c) => c.to_ascii_uppercase(),
            (_, c) => c,
        };
        name.chars().enumerate().map(disguise).collect()
    })
}

fn hostile_text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        select(vec!["10.0.0.1", "198.51.100.4", "127.0.0.1", "[::1]:1", ",", ", ", "\""]).prop_map(String::from),
        "[ -~é\t]{0,6}"
    ];
    vec(piece, 0..80).prop_map(|pieces| pieces.concat())
}

fn forwarded(headers: HeaderMap, trust: &Trust) -> HeaderMap {
    let allow = AllowList {
        listed: Arc::new([IpNet::from(NODE.parse::<IpAddr>().unwrap())].into_iter().collect()),
        ..Default::default()
    };
    let permit = allow.admit(Peer::new(NODE.parse().unwrap())).unwrap();
    let caller = Caller { permit, proxy_source: None, local: "192.0.2.2:80".parse().unwrap(), is_tls: false };
    let (mut head, ()) = Request::new(()).into_parts();
    head.headers = headers;
    head.headers.insert("host", HeaderValue::from_static("app.example.org"));
    assert!(matches!(judge(&mut head, Some(0), &caller, trust, &HttpRules::default()), Ok(Verdict::Forward(_))));
    head.headers
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn admission_agrees_with_a_naive_search(listed in vec(net(), 0..20), filed in vec(net(), 0..20), peers in vec(address(), 50)) {
        let set = |nets: &[IpNet]| Arc::new(nets.iter().copied().collect());
        let allow = AllowList { listed: set(&listed), filed: set(&filed) };
        for peer in peers {
            let holds = |net: &IpNet| match peer.to_canonical() {
                IpAddr::V4(v4) => net.contains(&IpAddr::V4(v4)) || net.prefix_len() >= 96 && net.contains(&IpAddr::V6(v4.to_ipv6_mapped())),
                v6 => net.contains(&v6),
            };
            prop_assert_eq!(allow.admit(Peer::new(peer)).is_some(), listed.iter().chain(&filed).any(holds), "{}", peer);
        }
    }

    /// The visitor writes what it likes, and then Traefik, and perhaps a CDN before it, each append an address.
    #[test]
    fn no_text_of_the_clients_changes_its_address_or_survives(
        fields in vec((disguised_name(), hostile_text()), 0..12),
        own_chain in hostile_text(),
        named_hops in vec(disguised_name(), 0..3),
        has_cdn: bool,
        is_trusted: bool,
    ) {
        let value = |text: String| HeaderValue::from_bytes(text.as_bytes()).unwrap();
        let field = |(name, text): &(String, String)| (name.parse::<HeaderName>().unwrap(), value(format!("{text}{MARK}")));
        let mut headers: HeaderMap = fields.iter().map(field).collect();
        let mut trailers = headers.clone();
        headers.append("connection", value(named_hops.join(",")));
        headers.append("x-forwarded-for", value(format!("{MARK}{own_chain}, {VISITOR}{}", if has_cdn { ", 198.51.100.4" } else { "" })));
        let hops = ["198.51.100.0/24".parse().unwrap()].into_iter().collect();
        let received = forwarded(headers, &Trust { peers: (!is_trusted).then(Default::default), hops });

        for name in ["x-forwarded-for", "x-real-ip"] {
            prop_assert_eq!(received.get_all(name).iter().collect::<Vec<_>>(), [if is_trusted { VISITOR } else { NODE }]);
        }
        prop_assert!(!format!("{received:?}").contains(MARK), "{:?}", received);
        HttpRules::default().header_filter().clean_trailers(&mut trailers);
        prop_assert!(trailers.is_empty(), "{:?}", trailers);
    }
}
