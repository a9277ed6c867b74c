//! Well-known apps: how to recognise each, and its own settings.

use super::response::ProbeResponse;

/// What to do, and a line to copy. `{name}`, `{url}` and `{port}` are filled in.
pub type Advice = (&'static str, &'static str);

pub const NO_ADVICE: Advice = ("", "");

pub struct KnownApp {
    pub name: &'static str,
    /// The prefix of the app's process name.
    program: &'static str,
    is_author_of: fn(&ProbeResponse) -> bool,
    pub login_test: LoginTest,
    pub bind: Advice,
    pub host: Advice,
    pub forwarded: Advice,
    pub login: Advice,
}

/// How to tell that the app asks for no login.
pub enum LoginTest {
    /// Judge by the front page, as for an unknown app.
    FrontPage,
    /// Without a login, a GET of this path gets this status.
    Path(&'static str, u16),
    /// Without a login, this path gets 200 once the CSRF cookie with this prefix is sent back as a header.
    PathWithToken(&'static str, &'static str),
    /// Without a login, the front page contains this text, given in lower case.
    Secret(&'static str),
    /// There is no harmless test, for this reason.
    None(&'static str),
}

fn is_titled(response: &ProbeResponse, name: &str) -> bool {
    response.title().is_some_and(|title| title.contains(name))
}

const HERMES_WITH_LOGIN: &str = "hermes dashboard --host 127.0.0.2 --port {port}";

static APPS: [KnownApp; 7] = [
    KnownApp {
        name: "Syncthing",
        program: "syncthing",
        is_author_of: |response| {
            response.headers.contains_key("x-syncthing-version") || response.body.starts_with("Host check error")
        },
        login_test: LoginTest::PathWithToken("/rest/system/ping", "CSRF-Token-"),
        bind: ("In Syncthing's config.xml, inside <gui>:", "<address>127.0.0.1:{port}</address>"),
        host: (
            "Give Syncthing a GUI password. Then, in its config.xml, inside <gui>:",
            "<insecureSkipHostcheck>true</insecureSkipHostcheck>",
        ),
        forwarded: NO_ADVICE,
        login: ("Set a user and a password in Syncthing: Actions > Settings > GUI.", ""),
    },
    KnownApp {
        name: "Transmission",
        program: "transmission",
        is_author_of: |response| response.headers.get("server").is_some_and(|server| server == "Transmission"),
        // A 409 hands out the session id, which is all that the RPC asks for without a password.
        login_test: LoginTest::Path("/transmission/rpc", 409),
        bind: ("Stop Transmission, and set in its settings.json:", "\"rpc-bind-address\": \"127.0.0.1\""),
        host: ("Stop Transmission, and set in its settings.json:", "\"rpc-host-whitelist\": \"{name}\""),
        forwarded: NO_ADVICE,
        login: (
            "Stop Transmission, and set rpc-username and rpc-password in its settings.json, with:",
            "\"rpc-authentication-required\": true",
        ),
    },
    KnownApp {
        name: "Jupyter",
        program: "jupyter",
        is_author_of: |response| is_titled(response, "Jupyter"),
        login_test: LoginTest::Path("/api/status", 200),
        bind: ("In jupyter_server_config.py:", "c.ServerApp.ip = \"127.0.0.1\""),
        host: ("In jupyter_server_config.py:", "c.ServerApp.local_hostnames = [\"localhost\", \"{name}\"]"),
        forwarded: ("In jupyter_server_config.py:", "c.ServerApp.trust_xheaders = True"),
        login: ("Remove the empty IdentityProvider.token from Jupyter's settings, or run:", "jupyter server password"),
    },
    KnownApp {
        name: "Hermes",
        program: "hermes",
        is_author_of: |response| {
            is_titled(response, "Hermes Agent") || response.mentions("dashboard requests must use")
        },
        login_test: LoginTest::Secret("__hermes_session_token__=\""),
        bind: (
            "Set upstream to 127.0.0.2:{port}, where Hermes keeps its login on, and start it there:",
            HERMES_WITH_LOGIN,
        ),
        host: (
            "Hermes 0.19 accepts only the address that it is bound to, and needs the fallback. With a later one, try \
             this in its config.yaml, under dashboard:",
            "public_url: {url}",
        ),
        forwarded: NO_ADVICE,
        login: (
            "Hermes has no login on 127.0.0.1. Set a username and a password under dashboard.basic_auth in its \
             config.yaml, set upstream to 127.0.0.2:{port}, and start it there:",
            HERMES_WITH_LOGIN,
        ),
    },
    KnownApp {
        name: "Home Assistant",
        program: "hass",
        is_author_of: |response| is_titled(response, "Home Assistant"),
        login_test: LoginTest::None("Home Assistant's API was not tried, since it counts a refusal as a failed login"),
        bind: ("In Home Assistant's http settings:", "server_host: 127.0.0.1"),
        host: NO_ADVICE,
        forwarded: (
            "In Home Assistant's http settings, turn use_x_forwarded_for on, and set:",
            "trusted_proxies: [127.0.0.1, \"::1\"]",
        ),
        login: NO_ADVICE,
    },
    KnownApp {
        name: "Grafana",
        program: "grafana",
        is_author_of: |response| is_titled(response, "Grafana"),
        login_test: LoginTest::FrontPage,
        bind: ("In grafana.ini, under [server]:", "http_addr = 127.0.0.1"),
        host: ("In grafana.ini, under [server], set domain to {name}, and:", "root_url = {url}/"),
        forwarded: NO_ADVICE,
        login: ("In grafana.ini, under [auth.anonymous]:", "enabled = false"),
    },
    KnownApp {
        name: "OctoPrint",
        program: "octoprint",
        is_author_of: |response| is_titled(response, "OctoPrint"),
        login_test: LoginTest::FrontPage,
        bind: ("In OctoPrint's config.yaml, under server:", "host: 127.0.0.1"),
        host: NO_ADVICE,
        forwarded: ("In OctoPrint's config.yaml, under server.reverseProxy:", "trustLocalhostProxies: true"),
        login: (
            "Take the Guests group's permissions away, and set in OctoPrint's config.yaml, under accessControl:",
            "autologinLocal: false",
        ),
    },
];

pub fn by_response(response: &ProbeResponse) -> Option<&'static KnownApp> {
    APPS.iter().find(|app| (app.is_author_of)(response))
}

pub fn by_program(name: &str) -> Option<&'static KnownApp> {
    APPS.iter().find(|app| name.starts_with(app.program))
}
