//! Seeded property tests: no header, cookie or path gets past the login, and none of our credentials reaches an app.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use doorstep::policy::HttpRules;
use doorstep::policy::client::{Caller, Trust};
use doorstep::policy::login::cookies::ProcessKeys;
use doorstep::policy::login::entries::{self, Entry, Kind};
use doorstep::policy::login::{AccountFile, LoginRules, Now, Proof, Roster, credentials};
use doorstep::policy::peers::{AllowList, Peer};
use doorstep::policy::request::{Decision, Step, authorize, inspect, rewrite};
use doorstep::settings::values;
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use ipnet::IpNet;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const TOKEN: &str = "doorstep_token_0123456789012345678901234567890123456789012";
const COOKIE: &str = "__Host-doorstep_session_web=";
/// Every value that the visitor makes up holds this, so that it can be looked for.
const MARK: &str = "forged";
const NAMES: [&str; 16] = [
    "authorization",
    "cookie",
    "proxy-authorization",
    "connection",
    "origin",
    "upgrade",
    "remote-user",
    "remote_user",
    "x-auth-request-user",
    "x-authentik.groups",
    "x-forwarded-uri",
    "x-forwarded-prefix",
    "x-forwarded-host",
    "x-forwarded-method",
    "x-original-url",
    "x_original_uri",
];

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let user = format!("alice:{}", bcrypt::hash("wonderland", 4).unwrap());
    let token = format!("backup:{}", entries::token_hash(TOKEN));
    [entries::parse(Kind::User, &user).valid, entries::parse(Kind::Token, &token).valid].concat()
});
static ROSTER: LazyLock<Roster> = LazyLock::new(|| roster(1));
static SESSION: LazyLock<String> = LazyLock::new(|| session_from(&ROSTER));

fn roster(secret: u8) -> Roster {
    let [users, tokens] = [0, 1].map(|index| {
        let file = AccountFile::new("file".as_ref(), [secret; 32], None);
        file.set_entries([&ENTRIES[index]]);
        Some(Arc::new(file))
    });
    Roster { users, tokens, keys: Arc::new(ProcessKeys::new(&[secret; 32], *START)) }
}

fn session_from(roster: &Roster) -> String {
    let fields = [("authorization", format!("Basic {}", STANDARD.encode("alice:wonderland")))];
    let Outcome::Admitted(_, _, answer) = visit(roster, false, "/", &fields, *START) else { panic!("no login") };
    answer["set-cookie"].to_str().unwrap()[COOKIE.len()..].split(';').next().unwrap().to_owned()
}

#[derive(Debug)]
enum Outcome {
    Refused,
    /// With the fields that the app gets, and those that are added to its answer.
    Admitted(Proof, HeaderMap, HeaderMap),
    Asked(HeaderMap),
}

/// Through the steps of the proxy, from a trusted peer, with every header in `pass_headers` that can be.
fn visit(roster: &Roster, has_service: bool, path: &str, fields: &[(&str, String)], now: Instant) -> Outcome {
    let rules = HttpRules {
        public_urls: vec![values::public_url("https://app.example.org").unwrap()],
        pass_headers: ["Remote-*", "X-*"].map(|name| values::header_pattern(name).unwrap()).into(),
        ..HttpRules::default()
    };
    let login = LoginRules::new("web", !has_service, true, has_service, &["/api/hook".into()]);
    let node: IpAddr = "192.0.2.10".parse().unwrap();
    let allow = AllowList { listed: Arc::new([IpNet::from(node)].into_iter().collect()), ..AllowList::default() };
    let permit = allow.admit(Peer::new(node)).unwrap();
    let caller = Caller { permit, proxy_source: None, local: "192.0.2.2:80".parse().unwrap(), is_tls: false };
    let (mut head, ()) = Request::get(path).header("host", "app.example.org").body(()).unwrap().into_parts();
    for (name, value) in fields {
        head.headers.append(name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.as_bytes()).unwrap());
    }
    let inspected = inspect(&mut head, Some(0), &caller).unwrap();
    let Ok(Decision::Login(request)) = authorize(inspected, &Trust::default(), &rules, Some(&login)) else {
        panic!("the login was skipped")
    };
    let now = Now::new(now, SystemTime::now());
    let grant = match request.examine(roster, now) {
        Ok(Step::Admit(grant)) => Some(grant),
        Ok(Step::CheckPassword(mut attempt)) => attempt.recall(now.instant).unwrap_or_else(|| attempt.verify()).ok(),
        Ok(Step::AskService(question)) => return Outcome::Asked(question.headers),
        Ok(Step::Respond(..) | Step::OwnPage) | Err(_) => None,
    };
    let Some((authorized, mut pass)) = grant.map(|grant| request.admit(grant, roster, now)) else {
        return Outcome::Refused;
    };
    rewrite(authorized).apply(&mut head);
    credentials::strip(&mut head.headers, |name| roster.users.as_ref().unwrap().knows_name(name));
    pass.add_identity(&mut head.headers);
    let mut answer = HeaderMap::new();
    pass.finish_response(&mut answer, &rules);
    Outcome::Admitted(pass.proof(), head.headers, answer)
}

/// `text` with one character changed, dropped or added, or cut short.
fn damaged(text: &str) -> impl Strategy<Value = String> + use<> {
    let text = text.to_owned();
    (any::<Index>(), "[A-Za-z0-9_-]?", 0..2usize, prop::bool::weighted(0.9)).prop_filter_map(
        "no change",
        move |(at, new, dropped, keeps_end)| {
            let at = at.index(text.len());
            let changed = [&text[..at], &new, if keeps_end { &text[at + dropped..] } else { "" }].concat();
            (changed != text).then_some(changed)
        },
    )
}

/// Near misses of each kind of credentials, and other text.
fn forgery() -> impl Strategy<Value = String> {
    let encode = |text: String| format!("Basic {}", STANDARD.encode(text));
    prop_oneof![
        damaged(&SESSION).prop_map(|value| format!("a=1; {COOKIE}{value}")),
        damaged(TOKEN).prop_map(|token| format!("Bearer {token}")),
        damaged("alice:wonderland").prop_map(encode),
        select(vec![
            format!("doorstep_session_web={}", *SESSION),
            format!("__Host-doorstep_session_web2={}", *SESSION),
            format!("{COOKIE}{}", session_from(&roster(2))),
            format!("Bearer {}", entries::token_hash(TOKEN)),
            encode(format!("backup:{TOKEN}")),
            encode("alice".into()),
            "authorization, cookie".into(),
            "/api/hook".into(),
        ]),
        "[ -~é\t]{0,12}",
    ]
}

fn fields() -> impl Strategy<Value = Vec<(&'static str, String)>> {
    vec((prop_oneof![select(&NAMES[..2]), select(&NAMES[..])], forgery()), 0..5)
}

fn marked_fields() -> impl Strategy<Value = Vec<(&'static str, String)>> {
    vec((select(&NAMES[6..]), "/?[a-z]{0,3}".prop_map(|text| text + MARK)), 0..8)
}

/// As a server that decodes twice, takes `\` for `/`, and drops parameters and empty segments.
fn resolved(path: &str) -> Vec<String> {
    let decode = |text: String| percent_encoding::percent_decode_str(&text).decode_utf8_lossy().into_owned();
    let mut segments = Vec::new();
    for segment in decode(decode(path.into())).split(['/', '\\']).map(|segment| segment.split(';').next().unwrap()) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment.to_owned()),
        }
    }
    segments
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn no_header_or_cookie_gets_past_the_login(fields in fields()) {
        let outcome = visit(&ROSTER, false, "/admin", &fields, *START);
        prop_assert!(matches!(outcome, Outcome::Refused), "{:?}", outcome);
    }

    #[test]
    fn no_path_leads_from_an_open_one_to_another(
        start in select(&["/api/hook", "/api/hook/", "/api/", "/"][..]),
        pieces in vec(select(&["/", "/", "..", "..", ".", "%2e", "%252e", "%2F", "%5c", "\\", ";", "api", "hook", "admin"][..]), 0..7),
    ) {
        let path = format!("{start}{}", pieces.concat());
        if let Outcome::Admitted(..) = visit(&ROSTER, false, &path, &[], *START) {
            prop_assert!(resolved(&path).starts_with(&["api".into(), "hook".into()]), "{}", path);
        }
    }

    #[test]
    fn the_app_learns_the_user_only_from_us_and_gets_no_credentials(
        mut fields in marked_fields(),
        is_open: bool,
        scheme in "(?i-u:basic)[ \t]{1,2}",
        password in "[ -~]{0,9}",
        is_padded: bool,
        glue in "; ?|;;",
    ) {
        let basic = if is_padded { STANDARD } else { STANDARD_NO_PAD }.encode(format!("alice:{password}"));
        fields.push(("cookie", ["a=1", &format!("{COOKIE}{}", *SESSION), "doorstep_session_b=x"].join(&glue)));
        fields.push(("authorization", format!("{scheme}{basic}")));
        fields.push(("authorization", format!("Basic {}", STANDARD.encode(format!("git:{TOKEN}")))));
        let outcome = visit(&ROSTER, false, if is_open { "/api/hook" } else { "/admin" }, &fields, *START);
        let Outcome::Admitted(proof, seen, _) = outcome else { panic!("{outcome:?}") };
        prop_assert_eq!(proof, if is_open { Proof::OpenPath } else { Proof::Cookie });
        prop_assert!(seen["cookie"] == "a=1" && !seen.contains_key("authorization"), "{:?}", seen);
        let identity: Vec<_> = NAMES[6..10].iter().flat_map(|name| seen.get_all(*name)).collect();
        prop_assert_eq!(identity, if is_open { &[][..] } else { &["alice"] });
    }

    #[test]
    fn the_service_gets_no_word_of_the_visitors_about_the_request(fields in marked_fields()) {
        let Outcome::Asked(asked) = visit(&ROSTER, true, "/admin?a", &fields, *START) else { panic!("not asked") };
        prop_assert!(!format!("{asked:?}").contains(MARK), "{:?}", asked);
        prop_assert_eq!(&asked["x-original-url"], "https://app.example.org/admin?a");
    }
}

#[test]
fn a_cookie_expires_after_twelve_hours() {
    let fields = [("cookie", format!("{COOKIE}{}", *SESSION))];
    let after = |seconds| visit(&ROSTER, false, "/", &fields, *START + Duration::from_secs(seconds));
    assert!(matches!(after(12 * 3600 - 1), Outcome::Admitted(Proof::Cookie, ..)));
    assert!(matches!(after(12 * 3600), Outcome::Refused));
}
