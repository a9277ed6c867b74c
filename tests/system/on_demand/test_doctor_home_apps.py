"""doctor on Home Assistant, OctoPrint and Node-RED, which CI does not install. CONTRIBUTING.md says how to get them."""

import json
from contextlib import closing

import pytest
import yaml
from websocket import WebSocket

from support.site import URL, open_websocket
from test_doctor_apps import LOGIN, Site

PASSWORD = "a long password"
JSON = {"Content-Type": "application/json"}
START = 300


def post(body, headers=None):
    return {"method": "POST", "body": json.dumps(body).encode(), "headers": {**JSON, **(headers or {})}}


def start(lab, url, *argv):
    app = lab.pi.start(*argv)
    app.wait_for(f"an answer from {url}", lambda: lab.pi.request(url).status < 404, START)
    return app


def assert_doorsteps_login_guards(site, path):
    """`path` is where the app is exposed. The site is left without that login again."""
    users = 'auth.users_file = "users"\n'
    site.configure(users)
    site.lab.pi.run("doorstep", "user", "add", "pi", "--config", site.settings, input=PASSWORD + "\n")
    site.publish(users)
    assert site.findings() == {}
    assert site.request(path).status == 401
    assert site.request(path, headers=LOGIN).status == 200

    site.publish(users + f'auth.open_paths = ["/{path.split("/")[1]}"]')
    assert set(site.findings()) == {"anonymous_access"}
    assert site.request(path).status == 200
    site.publish('login = "app"')
    assert set(site.findings()) == {"anonymous_access"}


def test_node_red(lab):
    def restart(app, *lines):
        if app:
            app.stop()
        (lab.pi.home / "settings.js").write_text("module.exports = {\n" + "\n".join(lines) + "\n}")
        return start(lab, "http://127.0.0.1:1880/settings", "node-red", "-u", lab.pi.home, "-s", "./settings.js")

    app, site = restart(None), Site(lab, 1880)
    site.configure()
    found = site.findings()
    assert set(found) == {"listen_address", "loopback_only", "anonymous_access"}

    app = restart(app, *found["loopback_only"])
    site.publish()
    assert set(site.findings()) == {"anonymous_access"}
    assert site.request("/flows", **post([])).status == 204
    assert_doorsteps_login_guards(site, "/flows")

    hashed = lab.pi.run("node-red", "admin", "hash-pw", input=PASSWORD + "\n").stdout.split()[-1]
    restart(app, *found["loopback_only"], found["anonymous_access"][0].replace("HASH", hashed))
    site.publish()
    assert site.findings() == {}
    assert site.request("/flows", **post([])).status == 401
    form = {"client_id": "node-red-admin", "grant_type": "password", "scope": "*", "username": "pi"}
    token = site.request("/auth/token", **post({**form, "password": PASSWORD})).json()["access_token"]
    assert site.request("/flows", headers={"Authorization": f"Bearer {token}"}).status == 200


def test_octoprint(lab):
    flags = ["serve", "--iknowwhatimdoing", "--host", "127.0.0.1", "--basedir", lab.pi.home / "octoprint"]
    # While it starts, a stand-in on its port gives answers that are not HTTP.
    app = lab.pi.start("octoprint", *flags)
    app.wait_for("the real server", lambda: "Listening on http" in app.log, START)
    site = Site(lab, 5000)
    site.publish()
    # The first page takes long to render.
    cookies = [line.split(";")[0] for line in site.request("/").headers.get_all("Set-Cookie")]
    token = next(cookie for cookie in cookies if cookie.startswith("csrf_token")).split("=", 1)[1]
    page = {"Cookie": "; ".join(cookies), "X-CSRF-Token": token}
    assert set(site.findings()) == {"anonymous_access"}
    assert_doorsteps_login_guards(site, "/api/setup/wizard")

    site.publish()
    administrator = post({"user": "pi", "pass1": PASSWORD, "pass2": PASSWORD}, page)
    assert site.request("/plugin/corewizard/acl", **administrator).status == 204
    assert set(site.findings()) == {"anonymous_access"}, "it stays open until the wizard's last step"
    assert site.request("/api/setup/wizard", **post({"handled": []}, page)).status == 204
    assert site.findings() == {}
    assert site.request("/plugin/corewizard/acl", **administrator).status in (403, 404)
    assert site.request("/api/login", **post({"user": "pi", "pass": PASSWORD}, page)).json()["name"] == "pi"


class HomeAssistant:
    LOCAL = "http://127.0.0.1:8123"

    def __init__(self, lab, **configuration):
        self.lab, self.folder = lab, lab.pi.home / "hass"
        self.folder.mkdir()
        (self.folder / "configuration.yaml").write_text(yaml.safe_dump({"frontend": {}, **configuration}))
        self.start()

    def start(self):
        flags = ["--config", self.folder, "--skip-pip", "--verbose"]
        self.process = start(self.lab, f"{self.LOCAL}/auth/providers", "hass", *flags)
        self.process.wait_for("the start", lambda: "Starting Home Assistant" in self.process.log, START)

    def create_owner(self, request):
        """Returns the owner's access token."""
        client = f"{URL}/"
        owner = {"name": "Pi", "username": "pi", "password": PASSWORD, "client_id": client, "language": "en"}
        code = request("/api/onboarding/users", **post(owner)).json()["auth_code"]
        form = f"grant_type=authorization_code&code={code}&client_id={client}".encode()
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        return request("/auth/token", method="POST", body=form, headers=headers).json()["access_token"]

    def command(self, channel, token, **message):
        """Sends what the settings page would."""
        with closing(channel):
            channel.recv()
            channel.send(json.dumps({"type": "auth", "access_token": token}))
            assert json.loads(channel.recv())["type"] == "auth_ok"
            channel.send(json.dumps({"id": 1, **message}))
            return json.loads(channel.recv())["success"]

    def local_channel(self):
        channel = WebSocket()
        channel.connect("ws://127.0.0.1:8123/api/websocket", socket=self.lab.pi.open(self.LOCAL))
        return channel


@pytest.fixture
def site(lab):
    return Site(lab, 8123)


def test_home_assistant_as_it_is_installed(lab, site):
    app = HomeAssistant(lab)
    site.configure()
    found = site.findings()
    assert set(found) == {"listen_address", "loopback_only", "forwarded_headers", "anonymous_access"}

    token = app.create_owner(lambda path, **options: lab.pi.request(app.LOCAL + path, **options))
    config = yaml.safe_load("\n".join(found["loopback_only"] + found["forwarded_headers"]))
    app.process.wait_for(
        "the new settings", lambda: app.command(app.local_channel(), token, type="http/config/configure", config=config)
    )
    app.process.wait(START)
    app.start()
    site.publish()
    assert site.findings() == {}
    assert app.command(open_websocket(site.traefik, "/api/websocket"), token, type="http/config/promote")
    assert "invalid authentication" not in app.process.log


def test_home_assistant_published_before_its_onboarding(lab, site):
    http = {"server_host": "127.0.0.1", "use_x_forwarded_for": True, "trusted_proxies": ["127.0.0.1", "::1"]}
    app = HomeAssistant(lab, http=http)
    site.publish()
    assert set(site.findings()) == {"anonymous_access"}
    assert_doorsteps_login_guards(site, "/api/onboarding")

    site.publish()
    token = app.create_owner(site.request)
    assert site.findings() == {}
    assert site.request("/api/", headers={"Authorization": f"Bearer {token}"}).status == 200
    assert "invalid authentication" not in app.process.log
