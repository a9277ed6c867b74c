//! Well-known apps: how to recognise each, and its own settings.

use super::access::{self, LoginTest, PathTest, Service};
use crate::tools::probe::ProbeResponse;

/// What to do, and a line to copy. `{name}`, `{url}` and `{port}` are filled in.
pub type Advice = (&'static str, &'static str);

pub const NO_ADVICE: Advice = ("", "");

pub struct KnownApp {
    pub name: &'static str,
    /// The prefix of the app's process name, or all of it for an app that does not speak HTTP.
    program: &'static str,
    matches_response: fn(&ProbeResponse) -> bool,
    pub login_test: LoginTest,
    /// How to tell that the first visitor would become the administrator.
    pub setup_test: Option<PathTest>,
    /// The paths through which an anonymous visitor would use the app, or take it over.
    pub sensitive_paths: &'static [&'static str],
    pub bind: Advice,
    pub host: Advice,
    pub forwarded: Advice,
    pub login: Advice,
}

impl KnownApp {
    pub fn speaks(&self, service: Service) -> bool {
        matches!(self.login_test, LoginTest::Handshake(own) if own == service)
    }
}

fn is_titled(response: &ProbeResponse, name: &str) -> bool {
    response.title().is_some_and(|title| title.contains(name))
}

const HERMES_WITH_LOGIN: &str = "hermes dashboard --host 127.0.0.2 --port {port}";

static APPS: [KnownApp; 8] = [
    KnownApp {
        name: "Syncthing",
        program: "syncthing",
        matches_response: |response| {
            response.headers.contains_key("x-syncthing-version") || response.body.starts_with("Host check error")
        },
        login_test: LoginTest::PathWithToken(PathTest::api("/rest/system/ping"), "CSRF-Token-"),
        setup_test: None,
        sensitive_paths: &["/rest/system", "/rest/config", "/rest/cluster", "/rest/db", "/rest/folder", "/rest/events"],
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
        matches_response: |response| response.headers.get("server").is_some_and(|server| server == "Transmission"),
        login_test: LoginTest::Path(PathTest { path: "/transmission/rpc", read: access::read_transmission_rpc }),
        setup_test: None,
        sensitive_paths: &["/transmission/rpc"],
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
        matches_response: |response| is_titled(response, "Jupyter"),
        login_test: LoginTest::Path(PathTest::api("/api/status")),
        setup_test: None,
        sensitive_paths: &["/api", "/files", "/terminals"],
        bind: ("In jupyter_server_config.py:", "c.ServerApp.ip = \"127.0.0.1\""),
        host: ("In jupyter_server_config.py:", "c.ServerApp.local_hostnames = [\"localhost\", \"{name}\"]"),
        forwarded: ("In jupyter_server_config.py:", "c.ServerApp.trust_xheaders = True"),
        login: ("Remove the empty IdentityProvider.token from Jupyter's settings, or run:", "jupyter server password"),
    },
    KnownApp {
        name: "Hermes",
        program: "hermes",
        matches_response: |response| {
            is_titled(response, "Hermes Agent") || response.mentions("dashboard requests must use")
        },
        login_test: LoginTest::Secret("__hermes_session_token__=\""),
        setup_test: None,
        sensitive_paths: &["/api"],
        bind: (
            "Set upstream to 127.0.0.2:{port}, where Hermes keeps its login on, and start it there:",
            HERMES_WITH_LOGIN,
        ),
        host: (
            "Hermes 0.19 accepts only the address that it is bound to, and needs the fallback. Give a later one a \
             login, without which it would not start, and then set in its config.yaml, under dashboard:",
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
        matches_response: |response| is_titled(response, "Home Assistant"),
        login_test: LoginTest::Path(PathTest {
            path: access::HOME_ASSISTANT_LOGINS,
            read: access::read_home_assistant_logins,
        }),
        setup_test: Some(PathTest {
            path: access::HOME_ASSISTANT_LOGINS,
            read: access::read_home_assistant_onboarding,
        }),
        sensitive_paths: &["/api/onboarding", "/auth/providers", "/auth/login_flow"],
        bind: (
            "Set this in Home Assistant under Settings > System > Network, and confirm it within five minutes of the \
             restart. Before 2026.8, it goes under http: in configuration.yaml.",
            "server_host: 127.0.0.1",
        ),
        host: NO_ADVICE,
        forwarded: (
            "Set these in Home Assistant under Settings > System > Network, and confirm them within five minutes of \
             the restart. Before 2026.8, they go under http: in configuration.yaml.",
            "use_x_forwarded_for: true\ntrusted_proxies: [127.0.0.1, \"::1\"]",
        ),
        login: ("Remove trusted_networks from auth_providers in Home Assistant's configuration.yaml.", ""),
    },
    KnownApp {
        name: "Grafana",
        program: "grafana",
        matches_response: |response| is_titled(response, "Grafana"),
        login_test: LoginTest::DefaultPassword("admin/admin"),
        setup_test: None,
        sensitive_paths: &["/login", "/api"],
        bind: ("In grafana.ini, under [server]:", "http_addr = 127.0.0.1"),
        host: ("In grafana.ini, under [server], set domain to {name}, and:", "root_url = {url}/"),
        forwarded: NO_ADVICE,
        login: ("In grafana.ini, under [auth.anonymous]:", "enabled = false"),
    },
    KnownApp {
        name: "OctoPrint",
        program: "octoprint",
        matches_response: |response| is_titled(response, "OctoPrint"),
        login_test: LoginTest::Path(PathTest::api("/api/version")),
        setup_test: Some(PathTest::api("/api/setup/wizard")),
        sensitive_paths: &["/api", "/plugin/corewizard", "/plugin/backup", "/sockjs", "/downloads"],
        bind: ("In OctoPrint's config.yaml, under server:", "host: 127.0.0.1"),
        host: NO_ADVICE,
        forwarded: ("In OctoPrint's config.yaml, under server.reverseProxy:", "trustLocalhostProxies: true"),
        login: (
            "Take the Guests group's permissions away, and set in OctoPrint's config.yaml, under accessControl:",
            "autologinLocal: false",
        ),
    },
    KnownApp {
        name: "Node-RED",
        program: "node-red",
        matches_response: |response| is_titled(response, "Node-RED"),
        login_test: LoginTest::Path(PathTest::api("/settings")),
        setup_test: None,
        sensitive_paths: &["/settings", "/flows", "/flow", "/nodes", "/context", "/inject", "/projects", "/comms"],
        bind: ("In Node-RED's settings.js:", "uiHost: \"127.0.0.1\","),
        host: NO_ADVICE,
        forwarded: NO_ADVICE,
        login: (
            "Whoever can edit flows can run programs. In Node-RED's settings.js, with the hash from `node-red admin \
             hash-pw` and no default user:",
            "adminAuth: {type: \"credentials\", users: [{username: \"pi\", password: \"HASH\", permissions: \"*\"}]},",
        ),
    },
];

const fn service(name: &'static str, program: &'static str, service: Service, bind: Advice, login: Advice) -> KnownApp {
    KnownApp {
        name,
        program,
        matches_response: |_| false,
        login_test: LoginTest::Handshake(service),
        setup_test: None,
        sensitive_paths: &[],
        bind,
        host: NO_ADVICE,
        forwarded: NO_ADVICE,
        login,
    }
}

const MOSQUITTO_LOGIN: &str = "allow_anonymous false\npassword_file /etc/mosquitto/passwd";

/// The first with a protocol stands for any program that speaks it.
static SERVICES: [KnownApp; 4] = [
    service(
        "PostgreSQL",
        "postgres",
        Service::Postgres,
        ("In postgresql.conf:", "listen_addresses = 'localhost'"),
        (
            "Give each role a password, with \\password in psql. In pg_hba.conf, put this in place of trust on every host \
             line, those for replication too, and reload PostgreSQL:",
            "scram-sha-256",
        ),
    ),
    service(
        "Redis",
        "redis-server",
        Service::Redis,
        ("In redis.conf:", "bind 127.0.0.1 -::1"),
        ("Its protected mode does not apply to loopback. In redis.conf, with a long password:", "requirepass PASSWORD"),
    ),
    service(
        "the MQTT broker",
        "",
        Service::Mqtt,
        NO_ADVICE,
        (
            "Turn anonymous clients off. For Mosquitto, make a file with mosquitto_passwd that its user owns, and set:",
            MOSQUITTO_LOGIN,
        ),
    ),
    service(
        "Mosquitto",
        "mosquitto",
        Service::Mqtt,
        ("In mosquitto.conf:", "listener {port} 127.0.0.1"),
        (
            "Run `mosquitto_passwd -c /etc/mosquitto/passwd NAME && chown mosquitto: /etc/mosquitto/passwd`, and set in mosquitto.conf:",
            MOSQUITTO_LOGIN,
        ),
    ),
];

pub fn by_response(response: &ProbeResponse) -> Option<&'static KnownApp> {
    APPS.iter().find(|app| (app.matches_response)(response))
}

pub fn by_program(name: &str) -> Option<&'static KnownApp> {
    APPS.iter().find(|app| name.starts_with(app.program)).or_else(|| SERVICES.iter().find(|app| name == app.program))
}

pub fn by_service(service: Service) -> Option<&'static KnownApp> {
    SERVICES.iter().find(|app| app.speaks(service))
}
