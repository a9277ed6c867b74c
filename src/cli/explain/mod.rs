//! `doorstep explain`: the proxy's own policy code, run on a request that is described instead of sent.

mod listener;
mod login;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Method, Request, Uri};
use serde::Serialize;

use self::login::Judged;
use super::output::{self, CommandError, Exit, Palette};
use super::source::SettingsArgs;
use crate::policy::client::Caller;
use crate::policy::fields::title_case;
use crate::policy::host::Authority;
use crate::policy::login::credentials::mask_tokens;
use crate::policy::peers::{NetSet, Peer};
use crate::policy::refusal::Refusal;
use crate::policy::request::{self, Decision};
use crate::policy::{MAX_FIELDS, MAX_HEAD_BYTES};
use crate::settings::{AppSettings, Files, Listen, Mode, Settings, allow_file};
use crate::text::{self, printable};

#[derive(clap::Args)]
pub struct Args {
    /// The address that connects to doorstep, such as a node's
    #[arg(long, value_name = "IP")]
    peer: IpAddr,
    /// A header of the request; Host defaults to the first public_url
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = parse_header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The request's method
    #[arg(short = 'X', long, default_value = "GET")]
    method: Method,
    /// The request's path and query, or its whole URL [default: /, or the path that chooses the app]
    #[arg(long)]
    path: Option<Uri>,
    /// The source that the peer's PROXY header names
    #[arg(long, value_name = "IP")]
    proxy_source: Option<IpAddr>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsArgs,
}

impl Args {
    /// The name of the host that the request asks for, if it is given.
    fn host(&self) -> Option<&str> {
        let field = self.headers.iter().find(|(name, _)| name == header::HOST);
        let in_field = field.and_then(|(_, value)| Authority::parse(value.as_bytes()));
        self.path.as_ref().and_then(Uri::host).or(in_field.map(|host| host.name))
    }
}

fn parse_header(line: &str) -> Result<(HeaderName, HeaderValue), String> {
    let (name, value) = line.split_once(':').ok_or("write it as 'Name: value'")?;
    let name = name.trim().parse().map_err(|_| "that is not a header name")?;
    Ok((
        name,
        HeaderValue::from_bytes(value.as_bytes().trim_ascii()).map_err(|_| "the value holds a control character")?,
    ))
}

#[derive(Default, Serialize)]
struct ExplainReport {
    /// `None` if a shared listener has no app for the request.
    app: Option<String>,
    /// Why a shared listener chooses that app.
    chosen_because: Option<String>,
    peer: String,
    /// `forwarded`, `answered` (by the proxy itself), `refused` (with a status), `closed` (no reply), or `undecided` if
    /// only the running proxy could judge the login.
    verdict: &'static str,
    /// The allow-list entry that admits the peer. `rule_key` names the key that holds it.
    rule: Option<String>,
    rule_key: Option<&'static str>,
    /// Whether the forwarded headers are trusted.
    trusted: bool,
    status: Option<u16>,
    reason: Option<&'static str>,
    message: String,
    client: Option<IpAddr>,
    /// The headers that the app receives, each as `[name, value]`.
    headers: Vec<(String, String)>,
    removed: Vec<String>,
    /// Under a login: `password`, `token` or `open_path`.
    admitted_by: Option<&'static str>,
    user: Option<String>,
    /// The headers that a forward-auth service receives.
    service_headers: Vec<(String, String)>,
}

pub fn run(args: Args) -> Result<Exit, CommandError> {
    let settings = args.settings.load(Files::Skip)?;
    let apps = listener::apps(&settings, args.host())?;
    if args.proxy_source.is_some() && !apps[0].proxy_protocol {
        return Err(CommandError::usage("--proxy-source needs an app with proxy_protocol = true".to_owned()));
    }
    let report = explain(&args, &settings, &apps);
    let is_ok = matches!(report.verdict, "forwarded" | "answered");
    if args.json { output::print_report(is_ok, &[], &report) } else { output::print(&render(&report)) }?;
    Ok(if is_ok { Exit::Success } else { Exit::Failed })
}

/// `apps` are those on the listener.
fn explain(args: &Args, settings: &Settings, apps: &[&AppSettings]) -> ExplainReport {
    let (peer, app) = (Peer::new(args.peer), apps[0]);
    let lone_app = (apps.len() == 1).then(|| app.name.clone());
    let mut report = ExplainReport { app: lone_app, peer: peer.to_string(), verdict: "closed", ..Default::default() };
    let file = settings.allow_file.as_deref().filter(|_| apps.iter().any(|app| app.allow.is_none()));
    let (filed, problem) = match file.map(allow_file::read).transpose() {
        Ok(list) => (Arc::new(list.unwrap_or_default()), String::new()),
        Err(unusable) => (Arc::default(), format!(" ({})", unusable.into_fault().what)),
    };
    let Some(permit) = settings.joint_list(apps.iter().copied(), &filed).admit(peer) else {
        let others = if apps.len() > 1 { ", and no other app on the listener allows it" } else { "" };
        report.reason = Some("not_allowed");
        report.message = format!("{peer} is not among {}{problem}{others}", settings.describe_peers(app));
        return report;
    };
    let local =
        app.listen.iter().find_map(|listen| if let Listen::Address(address) = listen { Some(*address) } else { None });
    let caller = Caller {
        permit,
        proxy_source: args.proxy_source.map(|source| SocketAddr::new(source, 0)),
        local: local.unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into()),
        is_tls: app.tls.is_some(),
    };
    report.rule = Some(permit.rule().to_string());
    report.rule_key = Some(permit.key());
    report.verdict = "forwarded";
    if app.mode == Mode::Tcp {
        report.client = Some(settings.trust.client(&caller, std::iter::empty()).ip());
        report.message = format!("the bytes pass unchanged to {}", app.upstream);
        return report;
    }
    report.trusted = settings.trust.trusts_headers(&caller);
    if let Err(refusal) = explain_request(args, settings, apps, &filed, &caller, &mut report) {
        let explanation = refusal.explanation();
        report.verdict = "refused";
        report.status = Some(explanation.status.as_u16());
        report.reason = Some(explanation.reason);
        report.message = format!("{}: {}", explanation.status, explanation.text);
        if let Some(app) = apps.iter().find(|app| report.rule.is_none() && report.app.as_ref() == Some(&app.name)) {
            report.trusted = false;
            report.message += &format!(" (`{}` allows {})", app.name, settings.describe_peers(app));
        }
        let confined =
            apps.iter().find(|app| report.app.as_ref() == Some(&app.name)).and_then(|app| app.describe_confinement());
        if let Some(how) = confined.filter(|_| matches!(refusal, Refusal::GuardedPath | Refusal::UpgradeNotOpen)) {
            report.message += &format!(" ({how})");
        }
        if matches!(
            refusal,
            Refusal::WrongHost | Refusal::UnknownPath | Refusal::AmbiguousPath | Refusal::ForeignOrigin
        ) {
            let meant = apps.iter().filter(|app| report.app.as_ref().is_none_or(|name| *name == app.name));
            let urls = text::list(meant.flat_map(|app| &app.http.public_urls));
            report.message += &format!(" (public_url is {})", text::shorten(&urls, 400));
        }
    }
    report
}

fn explain_request(
    args: &Args,
    settings: &Settings,
    apps: &[&AppSettings],
    filed: &Arc<NetSet>,
    caller: &Caller,
    report: &mut ExplainReport,
) -> Result<(), Refusal> {
    let (mut head, ()) = Request::new(()).into_parts();
    let site = apps[0].http.public_urls.first();
    let rules = &apps[0].http;
    let needs_path =
        args.host().is_none() && (apps.len() > 1 || rules.stripped_sites.is_some() || rules.shared_upstream.is_some());
    let own_path = site.filter(|_| needs_path).and_then(|site| format!("{}/", apps[0].front_path(site)).parse().ok());
    (head.method, head.uri) = (args.method.clone(), args.path.clone().or(own_path).unwrap_or_default());
    if args.headers.len() > MAX_FIELDS {
        return Err(Refusal::HeadTooLarge);
    }
    head.headers = args.headers.iter().cloned().collect();
    let default_host = site.map_or("app.example.org", |site| site.host());
    head.headers.entry(header::HOST).or_insert(default_host.parse().map_err(|_| Refusal::BadHost)?);
    let length = parse_as_hyper_would(&mut head)?;
    let (app, why) = listener::route(apps, &request::inspect(&mut head, length, caller)?)?;
    (report.app, report.chosen_because) = (Some(app.name.clone()), why.map(masked));
    (report.rule, report.rule_key) = (None, None);
    let permit = settings.allow_list(app, filed).admit(caller.permit.peer()).ok_or(Refusal::PeerNotAllowed)?;
    (report.rule, report.rule_key) = (Some(permit.rule().to_string()), Some(permit.key()));
    let sent = head.headers.clone();
    let (inspected, auth) = (request::inspect(&mut head, length, caller)?, app.auth.as_ref());
    let decision = request::authorize(inspected, &settings.trust, &app.http, auth.map(|auth| &auth.rules))?;
    let (authorized, pass) = match decision {
        Decision::Health => {
            report.verdict = "answered";
            report.message = "this is health_path: 200 if the app accepts a connection, else 503".into();
            return Ok(());
        }
        Decision::Forward(authorized) => (authorized, None),
        Decision::Login(request) => match login::judge(request, auth.ok_or(Refusal::LoginRequired)?)? {
            Judged::Admitted(authorized, pass) => (authorized, Some(pass)),
            Judged::Answered(status, reason) => {
                (report.verdict, report.status, report.reason) = ("answered", status.map(u16::from), Some(reason));
                report.message = format!("the proxy answers this request itself ({reason})");
                return Ok(());
            }
            Judged::Undecided(why, mut for_service) => {
                login::strip(&mut for_service, None, settings, app);
                (report.verdict, report.message, report.service_headers) = ("undecided", why, listed(&for_service));
                return Ok(());
            }
        },
    };
    let forward = request::rewrite(authorized).apply(&mut head);
    login::strip(&mut head.headers, pass.as_ref(), settings, app);
    if let Some(mut pass) = pass {
        pass.add_identity(&mut head.headers);
        (report.admitted_by, report.user) = (Some(pass.proof().name()), pass.user().map(shown));
    }
    let removed = sent.keys().filter(|name| !head.headers.contains_key(*name));
    report.removed = removed.map(|name| title_case(name.as_str())).collect();
    report.headers = listed(&head.headers);
    report.client = Some(forward.client.ip());
    report.message = masked(format!("{} {} goes to {}", head.method, head.uri, app.upstream));
    Ok(())
}

fn shown(value: &HeaderValue) -> String {
    masked(String::from_utf8_lossy(value.as_bytes()).into_owned())
}

/// The report may be pasted somewhere, and a URL may hold a token.
fn masked(text: String) -> String {
    mask_tokens(&text).unwrap_or(text)
}

fn listed(headers: &HeaderMap) -> Vec<(String, String)> {
    let mut lines: Vec<_> = headers.iter().map(|(name, value)| (title_case(name.as_str()), shown(value))).collect();
    lines.sort_by(|a, b| a.0.cmp(&b.0));
    lines
}

/// The checks that hyper's parser makes before the policy sees a request. Returns the body's length, if it is known.
fn parse_as_hyper_would(Parts { method, uri, headers, .. }: &mut Parts) -> Result<Option<u64>, Refusal> {
    let line = format!("{method} {uri} HTTP/1.1\r\n\r\n").len();
    let fields: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    if headers.len() > MAX_FIELDS || line + fields > MAX_HEAD_BYTES {
        return Err(Refusal::HeadTooLarge);
    }
    if let Some(coding) = headers.get_all(header::TRANSFER_ENCODING).iter().next_back() {
        let is_chunked = coding.as_bytes().to_ascii_lowercase().ends_with(b"chunked");
        headers.remove(header::CONTENT_LENGTH);
        return if is_chunked { Ok(None) } else { Err(Refusal::Malformed) };
    }
    let parse = |value: &HeaderValue| value.to_str().ok().filter(|text| !text.starts_with('+'))?.parse::<u64>().ok();
    let mut lengths: Vec<_> = headers.get_all(header::CONTENT_LENGTH).iter().map(parse).collect();
    lengths.dedup();
    match lengths[..] {
        [] => Ok(Some(0)),
        [Some(length)] => Ok(headers.insert(header::CONTENT_LENGTH, length.into()).and(Some(length))),
        _ => Err(Refusal::Malformed),
    }
}

fn render(report: &ExplainReport) -> String {
    let palette = Palette::stdout();
    let is_served = matches!(report.verdict, "forwarded" | "answered");
    let verdict = if is_served { palette.good(report.verdict) } else { palette.bad(report.verdict) };
    let mut lines = Vec::new();
    match report.rule.as_ref().zip(report.rule_key) {
        Some((rule, key)) => lines.push(format!("  peer     {} is admitted by {rule} in {key}", report.peer)),
        None if report.verdict == "refused" => {}
        None => lines
            .push("  The connection is closed before a byte is read. Add it to `allow` only if it is a node.".into()),
    }
    if let Some((app, why)) = report.app.as_ref().zip(report.chosen_because.as_ref()) {
        lines.push(format!("  app      {app}, since {why}"));
    }
    if let Some(client) = report.client {
        let why = match (client.to_string() == report.peer, report.trusted) {
            (false, _) => "as the peer says",
            (true, true) => "the peer itself, which names no usable client",
            (true, false) => "the peer itself, since its headers are not trusted",
        };
        lines.push(format!("  client   {client}, {why}"));
    }
    match (report.admitted_by, &report.user) {
        (Some(proof), Some(user)) => lines.push(format!("  login    {user}, by a {proof}")),
        (Some(_), None) => {
            lines.push("  login    none is needed, since the path is in auth.open_paths or auth.open_upgrades".into())
        }
        _ => {}
    }
    if !report.removed.is_empty() {
        lines.push(format!("  removed  {}", text::list(&report.removed)));
    }
    for (receiver, headers) in [("app", &report.headers), ("service", &report.service_headers)] {
        if !headers.is_empty() {
            lines.extend([String::new(), format!("The {receiver} receives:")]);
            lines.extend(headers.iter().map(|(name, value)| format!("  {name}: {value}")));
        }
    }
    let details: String = lines.iter().map(|line| format!("{}\n", printable(line))).collect();
    format!("{verdict}: {}\n{details}", printable(&report.message))
}
