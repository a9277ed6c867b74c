"""doorstep's own login, behind a Traefik that has no middleware."""

import base64
import json
import os
import pty
import termios
from contextlib import closing
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import urlencode, urljoin, urlsplit

import pytest
from websocket import WebSocketBadStatusException

from support.programs import command, run
from support.site import HOST, PORT, URL, open_websocket, publish, route_http, start_mirror
from support.traefik import Traefik
from support.waiting import wait_for
from test_real_apps import SYNCTHING

PASSWORD = "a long pässword"


def basic(name, password=PASSWORD):
    return {"Authorization": "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()}


def guard(lab, *lines):
    """Publishes the app with the user alice."""
    lab.pi.run("doorstep", "user", "add", "alice", "--file", "users", input=PASSWORD)
    return publish(lab, f'public_url = "{URL}"', 'auth.users_file = "users"', *lines)


def as_a_pod(lab, path, headers):
    """A pod leaves the cluster with its node's address, so it passes the allow-list and can forge any header."""
    forged = {"Host": HOST, "Remote-User": "alice", "X-Forwarded-For": "127.0.0.1"}
    return lab.node.request(f"http://{lab.pi.ipv4}:{PORT}{path}", headers={**forged, **headers})


def test_syncthing_without_a_password_of_its_own(lab):
    lab.pi.start(*SYNCTHING).wait_for("the app", lambda: lab.pi.request(f"http://127.0.0.1:{PORT}/"))
    guard(lab, 'host_header = "upstream"')
    traefik = route_http(lab)

    page = traefik.request(URL, headers=basic("alice"))
    assert page.status == 200 and "Syncthing" in page.text
    cookies = dict(line.split(";")[0].split("=", 1) for line in page.headers.get_all("Set-Cookie"))
    (csrf,) = (name for name in cookies if name.startswith("CSRF-Token"))
    script = {f"X-{csrf}": cookies[csrf]}
    browser = {**script, "Cookie": "; ".join(map("=".join, cookies.items()))}
    assert "apiKey" in traefik.request(f"{URL}/rest/config", headers=browser).json()["gui"]
    for origin, status in ((URL, 200), ("https://other.example.org", 403)):
        posted = traefik.request(f"{URL}/rest/system/ping", method="POST", headers={**browser, "Origin": origin})
        assert posted.status == status

    for path in ("/", "/rest/config"):
        for refusal in (traefik.request(URL + path, headers=script), as_a_pod(lab, path, script)):
            assert refusal.status == 401 and 'realm="doorstep app"' in refusal.headers["WWW-Authenticate"]


def test_htpasswd_and_doorstep_keep_one_file(lab):
    users, long = lab.pi.home / "users", "x" * 80
    start_mirror(lab)
    run("htpasswd", "-cbB", users, "bob", long)
    proxy = guard(lab)
    traefik = route_http(lab)
    run("htpasswd", "-vb", users, "alice", PASSWORD)

    reply = traefik.request(URL, headers=basic("bob", long))
    assert reply.json()["headers"]["remote-user"] == "bob"
    with closing(open_websocket(traefik, "/ws", cookie=reply.headers["Set-Cookie"].split(";")[0])) as websocket:
        run("htpasswd", "-D", users, "bob")
        proxy.wait_log("cut 1 request or tunnel")
        assert websocket.sock.recv(1) == b""
    with pytest.raises(WebSocketBadStatusException, match="401"):
        open_websocket(traefik, "/ws", cookie=reply.headers["Set-Cookie"].split(";")[0])

    run("htpasswd", "-b", users, "carol", "its default is MD5")
    traefik.wait_status(URL, headers=basic("carol", "its default is MD5"))
    run("htpasswd", "-b5", users, "dave", "SHA-512 is not known")
    proxy.wait_log("`dave` has a hash other than bcrypt.*doorstep user add dave")
    assert traefik.request(URL, headers=basic("alice")).status == 200


@pytest.mark.parametrize(("again", "code"), [(PASSWORD, 0), ("a typo", 1)])
def test_the_prompt_asks_twice_and_shows_nothing(tmp_path, again, code):
    users, shown = tmp_path / "users", b""
    terminal, inner = pty.openpty()
    argv = command(["setsid", "--ctty", "--wait", *command(["doorstep", "user", "add", "alice", "--file", users])])
    child = os.posix_spawn(argv[0], argv, {}, file_actions=[(os.POSIX_SPAWN_DUP2, inner, n) for n in range(3)])
    with open(terminal, "r+b", buffering=0) as keyboard, open(inner, "rb"):
        for prompt, typed in ((b"Password for alice: ", PASSWORD), (b"The same again: ", again)):
            while prompt not in shown:
                shown += keyboard.read(1000)
            wait_for("the echo to be off", lambda: not termios.tcgetattr(inner)[3] & termios.ECHO)
            keyboard.write(f"{typed}\n".encode())
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == code
        assert b"long" not in shown + keyboard.read(1000)
    if code == 0:
        run("htpasswd", "-vb", users, "alice", PASSWORD)
    assert users.exists() == (code == 0)


def test_the_service_can_read_a_file_that_root_makes(tmp_path):
    """In a mount namespace of its own, where the package's user exists."""
    for name, line in (("passwd", "doorstep:x:991:992::/:/usr/sbin/nologin"), ("group", "doorstep:x:992:")):
        kept = [row for row in Path("/etc", name).read_text().splitlines() if not row.startswith("doorstep:")]
        (tmp_path / name).write_text("\n".join([*kept, line, ""]))
    script = """
        mount --bind passwd /etc/passwd; mount --bind group /etc/group; mount -t tmpfs -o mode=755 tmpfs /mnt
        for name in one two; do doorstep token add $name --file /mnt/doorstep/tokens >/dev/null 2>&1; done
        stat -c '%U:%G %a' /mnt/doorstep/tokens
        setpriv --reuid=991 --regid=992 --clear-groups grep -c sha256 /mnt/doorstep/tokens
        chmod 600 /mnt/doorstep/tokens; doorstep token remove one --file /mnt/doorstep/tokens >/dev/null
    """
    done = run("unshare", "--mount", "sh", "-ec", script, cwd=tmp_path)
    assert done.stdout == "root:doorstep 640\n2\n"
    assert "doorstep.service cannot read" in done.stderr


class Browser:
    """Follows redirects and keeps cookies. Every name is under example.org, and so is every cookie."""

    def __init__(self, traefik):
        self.traefik, self.jar, self.visited = traefik, {}, []

    def open(self, url, form=None):
        headers = {"Accept": "text/html", "Cookie": "; ".join(map("=".join, self.jar.items()))}
        options = {"method": "POST", "body": urlencode(form).encode()} if form else {}
        headers |= {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
        response = self.traefik.request(url, headers=headers, **options)
        self.url = url
        self.visited.append(urlsplit(url).path)
        for line in response.headers.get_all("Set-Cookie", []):
            self.jar |= {name: morsel.coded_value for name, morsel in SimpleCookie(line).items()}
        return self.open(urljoin(url, response.headers["Location"])) if "Location" in response.headers else response


def test_oauth2_proxy_with_an_identity_provider(lab):
    ann = json.dumps({"sub": "ann", "email": "ann@example.org", "email_verified": True, "groups": ["family"]})
    provider = lab.node.start("oidc-provider-mock", "--host", lab.node.ipv4, "--user-claims", ann)
    start_mirror(lab)
    backends = {"app": f"{lab.pi.ipv4}:{PORT}", "auth": f"{lab.pi.ipv4}:4180", "id": f"{lab.node.ipv4}:9400"}
    traefik = Traefik.by_host(lab, backends)
    lab.node.wait_listening(provider, 9400)
    issuer = f"http://{backends['id']}"
    service = lab.pi.serve(
        4180,
        *("oauth2-proxy", "--http-address=0.0.0.0:4180", "--upstream=static://202", "--set-xauthrequest"),
        *("--provider=oidc", f"--oidc-issuer-url={issuer}", "--skip-oidc-discovery", f"--oidc-jwks-url={issuer}/jwks"),
        *("--login-url=https://id.example.org/oauth2/authorize", f"--redeem-url={issuer}/oauth2/token"),
        *("--client-id=app", "--client-secret=secret", f"--cookie-secret={'s' * 32}", "--email-domain=*"),
        *("--scope=openid email profile", "--redirect-url=https://auth.example.org/oauth2/callback"),
        *("--cookie-domain=.example.org", "--whitelist-domain=.example.org", "--reverse-proxy"),
        "--skip-auth-route=GET=^/public/",
    )
    publish(
        lab,
        f'public_url = "{URL}"',
        'auth.forward = "http://127.0.0.1:4180/oauth2/auth"',
        'auth.signin_url = "https://auth.example.org/oauth2/start"',
    )

    assert traefik.request(f"{URL}/private").status == 401
    # The service has a rule by path, which only the true path may meet.
    assert "remote-user" not in as_a_pod(lab, "/public/a", {}).json()["headers"]
    assert as_a_pod(lab, "/private", {"X-Forwarded-Uri": "/public/a"}).status == 401
    assert as_a_pod(lab, "/public/%2e%2e/private", {}).status == 400

    browser = Browser(traefik)
    assert browser.open(f"{URL}/private?a=1&b=2").status == 200
    seen = browser.open(browser.url, {"sub": "ann"}).json()
    assert browser.visited == ["/private", "/oauth2/start", *["/oauth2/authorize"] * 2, "/oauth2/callback", "/private"]
    assert seen["target"] == "/private?a=1&b=2"
    assert (seen["headers"]["remote-user"], seen["headers"]["x-auth-request-email"]) == ("ann", "ann@example.org")

    service.kill()
    refusal = browser.open(f"{URL}/private")
    assert refusal.status == 503 and "auth_unavailable" in refusal.headers["Proxy-Status"]
