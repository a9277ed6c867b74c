//! Well-known apps: how to recognise each, and its own settings.

use super::answer::Answer;

/// What to do, and a line to copy. `{name}`, `{url}` and `{port}` are filled in.
pub type Advice = (&'static str, &'static str);

pub const NO_ADVICE: Advice = ("", "");

pub struct Known {
    pub name: &'static str,
    /// How the name of its process starts.
    program: &'static str,
    is_author_of: fn(&Answer) -> bool,
    pub proof: Proof,
    pub bind: Advice,
    pub host: Advice,
    pub forwarded: Advice,
    pub login: Advice,
}

/// How to tell that the app asks for no login.
pub enum Proof {
    /// As with any app, by its front page.
    FrontPage,
    /// This path gets this status.
    Path(&'static str, u16),
    /// This path gets 200, once the cookie whose name starts so is sent back as a header.
    PathWithToken(&'static str, &'static str),
    /// The front page holds this, in lower case.
    Secret(&'static str),
    /// It cannot be told harmlessly, for this reason.
    None(&'static str),
}

fn is_titled(answer: &Answer, name: &str) -> bool {
    answer.title().is_some_and(|title| title.contains(name))
}

const HERMES_WITH_LOGIN: &str = "hermes dashboard --host 127.0.0.2 --port {port}";

static APPS: [Known; 7] = [
    Known {
        name: "Syncthing",
        program: "syncthing",
        is_author_of: |answer| {
            answer.headers.contains_key("x-syncthing-version") || answer.body.starts_with("Host check error")
        },
        proof: Proof::PathWithToken("/rest/system/ping", "CSRF-Token-"),
        bind: ("In Syncthing's config.xml, inside <gui>:", "<address>127.0.0.1:{port}</address>"),
        host: (
            "Give Syncthing a GUI password. Then, in its config.xml, inside <gui>:",
            "<insecureSkipHostcheck>true</insecureSkipHostcheck>",
        ),
        forwarded: NO_ADVICE,
        login: ("Set a user and a password in Syncthing: Actions > Settings > GUI.", ""),
    },
    Known {
        name: "Transmission",
        program: "transmission",
        is_author_of: |answer| answer.headers.get("server").is_some_and(|server| server == "Transmission"),
        // A 409 hands out the session id, which is all that the RPC asks for without a password.
        proof: Proof::Path("/transmission/rpc", 409),
        bind: ("Stop Transmission, and set in its settings.json:", "\"rpc-bind-address\": \"127.0.0.1\""),
        host: ("Stop Transmission, and set in its settings.json:", "\"rpc-host-whitelist\": \"{name}\""),
        forwarded: NO_ADVICE,
        login: (
            "Stop Transmission, and set rpc-username and rpc-password in its settings.json, with:",
            "\"rpc-authentication-required\": true",
        ),
    },
    Known {
        name: "Jupyter",
        program: "jupyter",
        is_author_of: |answer| is_titled(answer, "Jupyter"),
        proof: Proof::Path("/api/status", 200),
        bind: ("In jupyter_server_config.py:", "c.ServerApp.ip = \"127.0.0.1\""),
        host: ("In jupyter_server_config.py:", "c.ServerApp.local_hostnames = [\"localhost\", \"{name}\"]"),
        forwarded: ("In jupyter_server_config.py:", "c.ServerApp.trust_xheaders = True"),
        login: ("Remove the empty IdentityProvider.token from Jupyter's settings, or run:", "jupyter server password"),
    },
    Known {
        name: "Hermes",
        program: "hermes",
        is_author_of: |answer| is_titled(answer, "Hermes Agent") || answer.mentions("dashboard requests must use"),
        proof: Proof::Secret("__hermes_session_token__=\""),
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
    Known {
        name: "Home Assistant",
        program: "hass",
        is_author_of: |answer| is_titled(answer, "Home Assistant"),
        proof: Proof::None("Home Assistant's API was not tried, since it counts a refusal as a failed login"),
        bind: ("In Home Assistant's http settings:", "server_host: 127.0.0.1"),
        host: NO_ADVICE,
        forwarded: (
            "In Home Assistant's http settings, turn use_x_forwarded_for on, and set:",
            "trusted_proxies: [127.0.0.1, \"::1\"]",
        ),
        login: NO_ADVICE,
    },
    Known {
        name: "Grafana",
        program: "grafana",
        is_author_of: |answer| is_titled(answer, "Grafana"),
        proof: Proof::FrontPage,
        bind: ("In grafana.ini, under [server]:", "http_addr = 127.0.0.1"),
        host: ("In grafana.ini, under [server], set domain to {name}, and:", "root_url = {url}/"),
        forwarded: NO_ADVICE,
        login: ("In grafana.ini, under [auth.anonymous]:", "enabled = false"),
    },
    Known {
        name: "OctoPrint",
        program: "octoprint",
        is_author_of: |answer| is_titled(answer, "OctoPrint"),
        proof: Proof::FrontPage,
        bind: ("In OctoPrint's config.yaml, under server:", "host: 127.0.0.1"),
        host: NO_ADVICE,
        forwarded: ("In OctoPrint's config.yaml, under server.reverseProxy:", "trustLocalhostProxies: true"),
        login: (
            "Take the Guests group's permissions away, and set in OctoPrint's config.yaml, under accessControl:",
            "autologinLocal: false",
        ),
    },
];

pub fn by_answer(answer: &Answer) -> Option<&'static Known> {
    APPS.iter().find(|app| (app.is_author_of)(answer))
}

pub fn by_program(name: &str) -> Option<&'static Known> {
    APPS.iter().find(|app| name.starts_with(app.program))
}
