//! `anonymous_access` over HTTP: what is proof and what is a guess, and what `login` and `auth.*` change.

use std::net::SocketAddr;

use crate::machine::with_certificate;
use crate::mock::{self, redirect, response, status};
use crate::{Setup, free_address};

const ID: &str = "anonymous_access";

fn page(body: &'static str) -> SocketAddr {
    mock::app(move |_| response(200, "", body))
}

fn sent_to(path: &'static str) -> SocketAddr {
    mock::app(move |request| if request.path() == "/" { redirect(path) } else { response(200, "", "<p>") })
}

fn node_red(has_login: bool) -> SocketAddr {
    mock::app(move |request| match request.path() {
        "/settings" if has_login => status(401),
        "/settings" => response(200, "", "{}"),
        _ => response(200, "", "<title>Node-RED</title>"),
    })
}

/// `wizard` is the status of the first-run API.
fn octoprint(wizard: u16) -> SocketAddr {
    mock::app(move |request| match request.path() {
        "/api/setup/wizard" => response(wizard, "", "{}"),
        "/api/version" => response(403, "", "{}"),
        _ => response(200, "", "<title>OctoPrint</title><input type=\"password\">"),
    })
}

fn home_assistant(trusts_proxy: bool, code: u16, logins: &'static str) -> SocketAddr {
    mock::app(move |request| match request.path() {
        _ if !trusts_proxy && request.header("x-forwarded-for").is_some() => status(400),
        "/auth/providers" => response(code, "", logins),
        _ => response(200, "", "<title>Home Assistant</title>"),
    })
}

fn behind_password(app: SocketAddr) -> Setup {
    let setup = Setup::new(app);
    std::fs::write(setup.path("users"), format!("pi:$2y$05${}\n", ".".repeat(53))).unwrap();
    setup.with("auth-users-file", "users")
}

#[test]
fn only_a_demand_for_a_login_passes() {
    for path in ["/users/sign_in", "/Account/LogOn", "/login.php"] {
        Setup::new(sent_to(path)).doctor().finds_only(&[]).has(ID, "unchecked", path).has(
            ID,
            "unchecked",
            "private window",
        );
    }
    Setup::new(sent_to("/blogindex")).doctor().has(ID, "risk", "GET /blogindex gets 200");
    for path in ["/install.php", "/login/setup"] {
        Setup::new(sent_to(path)).doctor().has(ID, "risk", "looks like a set-up");
    }
    Setup::new(mock::app(|_| status(403))).doctor().has(ID, "unchecked", "does not show whether a login");
}

#[test]
fn an_app_that_serves_no_page_has_not_accepted_the_host_or_the_headers() {
    for answer in [status(404), status(429), redirect("/again"), redirect("https://other.example.org/")] {
        let report = Setup::new(mock::app(move |_| answer.clone())).doctor();
        report.has("public_host", "unchecked", "GET /").has("forwarded_headers", "unchecked", "GET /");
    }
}

#[test]
fn an_open_set_up_is_a_risk_and_an_unknown_one_does_not_pass() {
    let report = Setup::new(octoprint(200)).doctor();
    report.finds_only(&[ID]).has(ID, "risk", "OctoPrint's first-run set-up").has(ID, "risk", "auth.users_file");
    Setup::new(octoprint(403)).doctor().finds_only(&[]).has(ID, "ok", "GET /api/version gets 403");
    Setup::new(octoprint(500)).doctor().has(ID, "unchecked", "does not show that the set-up is finished");

    let fresh = r#"{"code":"onboarding_required"}"#;
    Setup::new(home_assistant(true, 400, fresh)).doctor().finds_only(&[ID]).has(ID, "risk", "no owner yet");
    let report = Setup::new(home_assistant(false, 400, fresh)).doctor();
    report.finds_only(&["forwarded_headers", ID]).has(ID, "risk", "once it takes the proxy's requests");
    let with = |logins| Setup::new(home_assistant(true, 200, logins)).doctor();
    with(r#"[{"type":"homeassistant"}]"#).finds_only(&[]).has(ID, "ok", "by password");
    with(r#"[{"type":"trusted_networks"},{"type":"homeassistant"}]"#).has(ID, "risk", "Remove trusted_networks");
}

#[test]
fn a_known_app_is_judged_by_its_api() {
    Setup::new(node_red(true)).doctor().finds_only(&[]).has(ID, "ok", "GET /settings gets 401");
    Setup::new(node_red(false)).doctor().has(ID, "risk", "adminAuth");
    Setup::new(page("<title>Node-RED</title>")).doctor().has(ID, "unchecked", "GET /settings gets 200");
    let grafana = mock::app(|request| match request.path() {
        "/" => redirect("/login"),
        _ => response(200, "", "<title>Grafana</title>"),
    });
    Setup::new(grafana).doctor().has(ID, "unchecked", "admin/admin");
}

#[test]
fn a_statement_quiets_a_guess_but_no_proof() {
    let stating = |app, login| Setup::new(app).with("login", login).doctor();
    let (guess, open, fresh) = (page("<title>Files</title>"), node_red(false), octoprint(200));
    stating(guess, "app").finds_only(&[]).has(ID, "unchecked", "could not be confirmed");
    stating(guess, "none").finds_only(&[]).has(ID, "note", "meant for everyone");
    stating(open, "app").has(ID, "risk", "the app asked for none");
    for (app, login) in [(open, "none"), (open, "traefik"), (fresh, "app"), (fresh, "none"), (fresh, "traefik")] {
        stating(app, login).finds_only(&[ID]);
    }
}

#[test]
fn a_login_in_traefik_counts_only_if_nobody_else_can_connect() {
    Setup::new(page("<p>")).with("login", "traefik").doctor().has(ID, "risk", "unless tls.client_ca is set");
    let setup = with_certificate(-1, 90).with("tls-client-ca", "pi.crt").with("login", "traefik");
    let setup = setup.with("upstream", node_red(false));
    setup.doctor().finds_only(&[]).has(ID, "unchecked", "doorstep verify");
    setup.with("upstream", octoprint(200)).doctor().finds_only(&[ID]);
}

#[test]
fn each_method_of_doorsteps_own_login_guards_the_app() {
    for app in [node_red(false), octoprint(200), page("<p>")] {
        behind_password(app).doctor().finds_only(&[]).has(ID, "ok", "auth.users_file");
    }
    behind_password(free_address()).doctor().has(ID, "ok", "auth.users_file");
    let service = format!("http://{}/auth", mock::healthy());
    let setup =
        Setup::new(node_red(false)).with("auth-forward", service).with("auth-signin-url", "https://sso.example.org/");
    setup.doctor().finds_only(&[]).has(ID, "ok", "auth.forward");
    let setup = Setup::new(node_red(false)).with("auth-tokens-file", "tokens");
    std::fs::write(setup.path("tokens"), "# none yet\n").unwrap();
    setup.doctor().has(ID, "ok", "auth.tokens_file");
}

#[test]
fn weak_hashes_and_unknown_names_are_noted() {
    let setup = behind_password(page("<p>")).with("auth-users", "ann,Bo Lee");
    std::fs::write(setup.path("users"), "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n").unwrap();
    setup.doctor().finds_only(&[]).has("auth_files", "note", "bcrypt").has("auth_files", "note", "lists Bo Lee, whom");
}

#[test]
fn a_service_must_give_a_browser_somewhere_to_sign_in() {
    let with = |fields: &'static str| {
        let service = mock::app(move |_| response(401, fields, "Unauthorized"));
        Setup::new(page("<p>")).with("auth-forward", format!("http://{service}/auth"))
    };
    with("").doctor().finds_only(&["auth_service"]).has("auth_service", "fault", "auth.signin_url");
    with("").with("auth-signin-url", "https://auth.example.org/oauth2/start").doctor().finds_only(&[]);
    with("WWW-Authenticate: Basic realm=\"sso\"\r\n").doctor().finds_only(&[]);
}

#[test]
fn a_service_that_admits_strangers_guards_nothing() {
    let with = |service| Setup::new(node_red(false)).with("auth-forward", format!("http://{service}/auth"));
    let by_host = mock::app(|request| match (request.path(), request.header("x-original-url")) {
        ("/auth", Some("https://app.example.org/")) => redirect("https://sso.example.org/"),
        _ => status(200),
    });
    with(by_host).doctor().finds_only(&[]).has("auth_service", "ok", "a 302");
    let report = with(by_host).with("public-url", "https://app.example.org,https://b.example.org").doctor();
    report.finds_only(&[ID, "auth_service"]).has("auth_service", "risk", "to https://b.example.org");
    with(mock::app(|_| status(404))).doctor().finds_only(&["auth_service"]).has("auth_service", "fault", "404");
    with(free_address()).doctor().has("auth_service", "fault", "cannot ask").has(ID, "ok", "auth.forward");
}

#[test]
fn a_users_file_that_admits_nobody_is_reported() {
    let setup = behind_password(mock::healthy());
    setup.doctor().has("auth_files", "ok", "holds 1 user");
    std::fs::write(setup.path("users"), "# nobody\n").unwrap();
    setup.doctor().has("auth_files", "note", "doorstep user add");
    std::fs::write(setup.path("users"), "pi:$apr1$salt$hash\n").unwrap();
    setup.doctor().has("auth_files", "fault", "users:1");
    std::fs::remove_file(setup.path("users")).unwrap();
    setup.doctor().finds_only(&["auth_files"]);
}

#[test]
fn open_paths_that_lead_to_the_exposure_do_not_guard_it() {
    let opening = |app, paths| behind_password(app).with("auth-open-paths", paths).doctor();
    let (open, fresh) = (node_red(false), octoprint(200));
    opening(open, "/hook,/flows").has(ID, "risk", "take /flows out of auth.open_paths");
    opening(open, "/nodes/one").has(ID, "risk", "opens /nodes/one");
    opening(fresh, "/plugin").has(ID, "risk", "first-run set-up");
    opening(sent_to("/admin/"), "/admin").has(ID, "risk", "opens /admin");
    opening(open, "/hook,/flowsheet").finds_only(&[]).has(ID, "ok", "except under /");
    opening(node_red(true), "/flows").finds_only(&[]);
    opening(page("<p>"), "/api").has(ID, "unchecked", "where nothing was tried").has(ID, "unchecked", "Anyone can use");
    opening(free_address(), "/api").has(ID, "unchecked", "needs an app");
}

#[test]
fn the_short_report_shows_and_counts_every_guess() {
    let app = |name, upstream, keys| {
        format!("[apps.{name}]\nlisten = '{}'\nupstream = '{upstream}'\n{keys}\n", free_address())
    };
    let apps = [
        app("away", mock::app(|_| redirect("https://other.example.org/")), ""),
        app("form", sent_to("/login"), ""),
        app("hook", page("<p>"), "auth.users_file = 'users'\nauth.open_paths = '/api'"),
    ];
    let text = Setup::new("echo").with_file(&format!("allow = '::1'\n{}", apps.concat())).text();
    assert_eq!(text.matches("  ?      anonymous_access").count(), 3, "{text}");
    assert!(
        text.contains("whether `away`, `form`, `hook` require a login") && text.ends_with("--all shows every check.\n"),
        "{text}"
    );
}

#[test]
fn a_header_that_the_login_removes_is_no_risk() {
    let passing = |names| behind_password(mock::healthy()).with("pass-headers", names).doctor();
    passing("Remote-User,X-Authentik-*").finds_only(&[]);
    passing("Remote-User,X-Team").has("pass_headers", "risk", "can send X-Team");
}
