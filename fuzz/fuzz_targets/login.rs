//! The parsers for Authorization, Cookie, Origin, Cache-Control and a forward-auth service's answer, through the login.
//! The first byte picks the settings, the rest of its line is the target, and each later line is a field. The last line is
//! also the body of the sign-in form.
#![no_main]

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use doorstep::policy::HttpRules;
use doorstep::policy::client::{Caller, Trust};
use doorstep::policy::login::cookies::ProcessKeys;
use doorstep::policy::login::entries::{self, Kind};
use doorstep::policy::login::form::{Form, return_target};
use doorstep::policy::login::{AccountFile, LoginRules, Now, Proof, Roster, credentials};
use doorstep::policy::peers::{AllowList, Peer};
use doorstep::policy::refusal::Refusal;
use doorstep::policy::request::{Decision, Step, authorize, inspect, rewrite};
use doorstep::settings::values;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};

const PEER: &str = "192.0.2.10";

fn field(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
    Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?))
}

fn assert_strips(headers: &mut HeaderMap) {
    credentials::strip(headers, |name| name == b"alice");
    let holds =
        |name, mark| headers.get_all(name).iter().any(|line| String::from_utf8_lossy(line.as_bytes()).contains(mark));
    assert!(!holds("cookie", "doorstep_session_") && !holds("authorization", credentials::TOKEN_PREFIX));
    assert!(credentials::basic(headers).is_none_or(|basic| basic.name() != b"alice"));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choices, rest)) = bytes.split_first() else { return };
    let [has_service, has_url, is_post, is_admitted, is_options, has_body] =
        std::array::from_fn(|bit| choices & (1 << bit) != 0);
    let rules = HttpRules {
        public_urls: values::public_url("https://app.example.org/app").into_iter().filter(|_| has_url).collect(),
        ..HttpRules::default()
    };
    let mut login = LoginRules::new("web", !has_service, true, has_service, &["/hook".into()]);
    login.session_lifetime = Duration::from_secs(1);
    // No token has this hash.
    let (token, now) =
        (entries::parse(Kind::Token, &format!("a:sha256:{:064}", 0)), Now::new(Instant::now(), SystemTime::now()));
    let [users, tokens] = ["users", "tokens"].map(|name| Arc::new(AccountFile::new(name.as_ref(), [1; 32], None)));
    tokens.set_entries(&token.valid);
    let keys = Arc::new(ProcessKeys::new(&[1; 32], now.instant));
    let roster = Roster { users: (!has_service).then_some(users), tokens: Some(tokens), keys };
    let form = rest.rsplit(|&byte| byte == b'\n').next().and_then(Form::parse);
    if let Some(target) = form.as_ref().and_then(|form| return_target(&form.next, "")) {
        assert!(target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\'));
        assert!(target.starts_with('/') && !target.starts_with("//"), "{target}");
    }
    let allow = AllowList { listed: Arc::new(values::net(PEER).into_iter().collect()), ..AllowList::default() };
    let permit = allow.admit(Peer::new(PEER.parse().unwrap())).unwrap();
    let caller = Caller { permit, proxy_source: None, local: "192.0.2.2:9119".parse().unwrap(), is_tls: false };
    let mut lines = rest.split(|&byte| byte == b'\n');
    let Some(Ok(target)) = lines.next().map(Uri::try_from) else { return };
    let fields: HeaderMap = lines.filter_map(field).take(100).collect();
    assert_strips(&mut fields.clone());

    let (mut head, ()) = Request::new(()).into_parts();
    let method = if is_post { Method::POST } else { Method::GET };
    (head.method, head.uri, head.headers) = (if is_options { Method::OPTIONS } else { method }, target, fields.clone());
    let (mut answer, ()) = Response::new(()).into_parts();
    (answer.status, answer.headers) = (if is_admitted { StatusCode::OK } else { StatusCode::UNAUTHORIZED }, fields);
    let Ok(inspected) = inspect(&mut head, Some(has_body.into()), &caller) else { return };
    let request = match authorize(inspected, &Trust::default(), &rules, Some(&login)) {
        Ok(Decision::Login(request)) => request,
        Ok(_) => panic!("the login was skipped"),
        Err(_) => return,
    };
    if let Some(form) = &form {
        assert!(request.form_attempt(form, &roster).and_then(|attempt| attempt.verify()).is_err());
    }
    if let Some(page) = request.form_for(Refusal::WrongPassword, form.as_ref(), &roster, now) {
        // No text from the request adds a tag or ends an attribute.
        let count = |special| page.body().matches(special).count();
        let quotes = count('"') - 2 * page.body().matches("=\"").count().min(count('"') / 2);
        assert!(count('<') == count('>') && count('<') <= 32 && quotes == 0, "{}", page.body());
    }
    let grant = match request.examine(&roster, now) {
        Ok(Step::Admit(grant)) => Some(grant),
        Ok(Step::CheckPassword(mut attempt)) => attempt.recall(now.instant).and_then(Result::ok),
        Ok(Step::AskService(question)) => question.judge(&mut answer, Some("/start")),
        Ok(Step::OwnPage) => request.examine_own_page(&roster, now).ok().and(None),
        Ok(Step::Respond(..)) | Err(_) => None,
    };
    let Some((authorized, mut pass)) = grant.map(|grant| request.admit(grant, &roster, now)) else { return };
    let forward = rewrite(authorized).apply(&mut head);
    assert!(!head.headers.contains_key("remote-user"));
    pass.finish_response(&mut answer.headers, &rules);
    match pass.proof() {
        Proof::OpenPath => {
            assert!(head.uri.path().starts_with("/hook") && forward.upgrade.is_none());
            assert!(!has_body || forward.closes_app_connection && head.headers["connection"] == "close");
            for name in head.headers.keys().map(|name| name.as_str().replace(|c: char| !c.is_alphanumeric(), "-")) {
                let families = ["remote-", "script-", "x-original-"];
                assert!(!families.iter().any(|start| name.starts_with(start)), "{name}");
                assert!(!["upgrade", "x-http-method", "x-http-method-override"].contains(&&*name), "{name}");
            }
            assert!(head.headers.get("x-forwarded-prefix").is_none_or(|prefix| has_url && prefix == "/app"));
        }
        Proof::Service => assert!(is_admitted && answer.headers["cache-control"].as_bytes().starts_with(b"private")),
        other => panic!("admitted by {other:?}"),
    }
});
