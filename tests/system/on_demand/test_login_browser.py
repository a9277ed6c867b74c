"""The login in a real browser, which CI does not install. It needs `chromium` and `node-red` on PATH."""

import sys
from contextlib import closing

import pytest

from support.chromium import Chromium
from support.proxy import start_doorstep, write_settings
from support.site import HOST, PORT, URL, route_http, settings
from support.traefik import Traefik
from test_login import PASSWORD, guard

SIBLING = "https://other.example.org"
# With every defence of its own switched off, so that only doorstep's remain.
OPEN_JUPYTER = [
    *("jupyter-server", "--allow-root", "--no-browser", "--ip=127.0.0.1", f"--port={PORT}"),
    *("--IdentityProvider.token=", f"--ServerApp.local_hostnames={HOST}", "--ServerApp.disable_check_xsrf=True"),
    *("--ServerApp.allow_origin_pat=.*", "--ServerApp.allow_credentials=True"),
]
KERNELS = f"{URL}/api/kernels"
READ = f"fetch('{KERNELS}', {{credentials: 'include'}}).then(r => r.json()).then(all => all.length, () => null)"
POST = f"fetch('{KERNELS}', {{method: 'POST', body: '{{}}', credentials: 'include', mode: 'no-cors'}}).then(() => 0)"
RUN_IN_KERNEL = """new Promise(resolve => {
    const socket = new WebSocket('wss://%s/api/kernels/%s/channels');
    const header = {msg_id: '1', msg_type: 'execute_request', session: 'test', username: '', version: '5.3'};
    const content = {code: '6 * 7', silent: false};
    socket.onopen = () => socket.send(JSON.stringify({header, parent_header: {}, metadata: {}, content}));
    socket.onerror = () => resolve(null);
    socket.onmessage = ({data}) => {
        const message = JSON.parse(data);
        if (message.msg_type == 'execute_result') resolve(message.content.data['text/plain']);
    };
})"""


@pytest.mark.parametrize("is_listed", [False, True], ids=["sibling", "sibling in allow_origins"])
def test_a_browser_logs_in_and_a_sibling_subdomain_cannot_use_that(lab, is_listed):
    lab.pi.serve(PORT, *OPEN_JUPYTER)
    lab.node.serve(8000, sys.executable, "-m", "http.server", "--bind=127.0.0.1", 8000)
    guard(lab, f'allow_origins = "{SIBLING if is_listed else "none"}"')
    backends = {"app": f"{lab.pi.ipv4}:{PORT}", "other": "127.0.0.1:8000"}
    traefik = Traefik.by_host(lab, backends)
    assert traefik.request(URL).status == 401

    with closing(Chromium(lab)) as browser:
        browser.open(URL, "Sign in")
        browser.fill_in("alice", PASSWORD)
        browser.wait_text("Jupyter Server")
        (ours,) = (cookie for cookie in browser.call("Network.getCookies")["cookies"] if cookie["name"].endswith(".id"))
        assert (ours["domain"], ours["httpOnly"], ours["secure"], ours["sameSite"]) == (HOST, True, True, "Lax")
        kernel = browser.run("fetch('/api/kernels', {method: 'POST', body: '{}'}).then(r => r.json())")["id"]
        assert browser.run(RUN_IN_KERNEL % (HOST, kernel)) == "42"

        browser.open(SIBLING, "Directory listing")
        assert browser.run(READ) == (1 if is_listed else None)
        assert browser.run(RUN_IN_KERNEL % (HOST, kernel)) == ("42" if is_listed else None)
        browser.run(POST)
        browser.open(URL, "Jupyter Server")
        assert browser.run(READ) == (2 if is_listed else 1)
        # The app's own page has the same origin, and still cannot reach into the form.
        opened = "window.opened = window.open('/.doorstep/')"
        browser.call("Runtime.evaluate", expression=opened, userGesture=True)
        browser.wait_until("window.opened?.closed")
        browser.run("document.body.innerHTML = '<iframe src=/.doorstep/></iframe>'")
        browser.wait_until("!document.querySelector('iframe').contentDocument")


NODE_RED = """module.exports = {uiHost: "127.0.0.1", uiPort: %d,
    telemetry: {enabled: false}, editorTheme: {tours: false},
    adminAuth: {type: "credentials", users: [{username: "pi", password: "%s", permissions: "*"}]}}"""
TOKEN = "RED.settings.get('auth-tokens').access_token"
FLOWS = f"fetch('flows', {{headers: {{Authorization: 'Bearer ' + {TOKEN}}}}}).then(r => r.status)"
OPEN_SOCKET = f"""new Promise(resolve => {{
    window.socket = new WebSocket('wss://{HOST}/comms');
    socket.onopen = () => socket.send(JSON.stringify({{auth: {TOKEN}}}));
    socket.onmessage = ({{data}}) => resolve(JSON.parse(data).auth);
    socket.onerror = () => resolve(null);
}})"""
FITS = "document.documentElement.scrollWidth <= innerWidth && document.documentElement.scrollHeight <= innerHeight"


@pytest.mark.parametrize(
    ("width", "height", "theme"), [(390, 700, "dark"), (1280, 800, "light")], ids=["phone", "desktop"]
)
def test_node_red_from_sign_in_to_sign_out(lab, width, height, theme):
    hashed = lab.pi.run("node-red", "admin", "hash-pw", input="its own\n").stdout.split()[-1]
    (lab.pi.home / "settings.js").write_text(NODE_RED % (PORT, hashed))
    app = lab.pi.start("node-red", "-u", lab.pi.home, "-s", "./settings.js")
    app.wait_for("Node-RED", lambda: "Server now running" in app.log, 120)
    lab.pi.run("doorstep", "user", "add", "alice", "--file", "users", input=PASSWORD)
    keys = settings(lab, f'public_url = "{URL}"', 'auth.users_file = "users"', listen=f"{lab.pi.ipv4}:{PORT}")
    path = write_settings(lab.pi, f'state_dir = "state"\n{keys}')
    proxy = start_doorstep(lab.pi, path)
    route_http(lab)

    with closing(Chromium(lab)) as browser:
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        browser.call("Emulation.setDeviceMetricsOverride", **screen)
        browser.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])
        browser.count_prompts()
        browser.open(f"{URL}/?from=bookmark", "Sign in")
        browser.save_screenshot(lab.stranger.home / "sign-in.png")
        browser.fill_in("alice", "a typo")
        browser.wait_until("document.querySelector('[role=alert]')")
        browser.save_screenshot(lab.stranger.home / "wrong-password.png")
        assert browser.run(FITS)
        nodes = browser.call("Accessibility.getFullAXTree")["nodes"]
        fields = [node["name"]["value"] for node in nodes if node["role"]["value"] in ("textbox", "button")]
        assert fields == ["Name", "Password", "Sign in"]
        browser.fill_in(PASSWORD)

        browser.wait_until("document.querySelector('#node-dialog-login-submit')")
        assert browser.run("location.href") == f"{URL}/?from=bookmark"
        browser.run("$('#node-dialog-login-username').val('pi'); $('#node-dialog-login-password').val('its own'); 0")
        browser.run("$('#node-dialog-login-submit').click(); 0")
        browser.wait_text("Flow 1")
        assert (browser.run(FLOWS), browser.run(OPEN_SOCKET)) == (200, "ok")

        assert proxy.stop() == 0
        start_doorstep(lab.pi, path)
        assert (browser.run(FLOWS), browser.run(OPEN_SOCKET)) == (200, "ok")
        browser.run("fetch('.doorstep/sign-out', {method: 'POST'}).then(() => 0)")
        browser.wait_until("socket.readyState == WebSocket.CLOSED")
        assert (browser.run(FLOWS), browser.run(OPEN_SOCKET)) == (401, None)

        browser.open(URL, "Sign in")
        browser.fill_in("alice", PASSWORD)
        browser.wait_text("Flow 1")
        browser.open(f"{URL}/.doorstep/", "You are signed in as alice")
        browser.run("document.querySelector('button').click()")
        browser.wait_text("signed out")
        browser.open(URL, "Sign in")
        assert browser.prompts == 0
