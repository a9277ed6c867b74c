"""Real clients, through Traefik and doorstep on both hops, against Apache: git over smart HTTP, and WebDAV."""

import random
import tempfile
from pathlib import Path

import pytest

from support.programs import run
from support.site import HOST, PORT, SERVER_NAME, URL, make_pair, publish, route_http, server_tls_keys

APACHE_USER = "www-data"
MODULES = ["mpm_prefork", "authz_core", "alias", "env", "cgi", "dav", "dav_fs"]


@pytest.fixture
def host_header():
    return "keep"


@pytest.fixture
def served(lab, host_header):
    """Starts Apache, and gives the folder that it serves. pytest's own folders are closed to Apache's user."""
    # Apache refuses a Destination whose scheme or port is not that of this name.
    own_name = f"{URL}:443" if host_header == "keep" else f"http://127.0.0.1:{PORT}"
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "dav").mkdir()
        run("git", "init", "--bare", "--initial-branch=main", root / "repo.git")
        for key, value in (("http.receivepack", "true"), ("core.compression", "0")):
            run("git", "config", "--file", root / "repo.git/config", key, value)
        run("chown", "--recursive", APACHE_USER, root)
        lines = [
            *(f"LoadModule {module}_module /usr/lib/apache2/modules/mod_{module}.so" for module in MODULES),
            f"Listen 127.0.0.1:{PORT}",
            f"ServerName {own_name}",
            f"User {APACHE_USER}",
            f"Group {APACHE_USER}",
            "PidFile apache.pid",
            'ErrorLog "|/bin/cat"',
            f"DocumentRoot {root}",
            f"SetEnv GIT_PROJECT_ROOT {root}",
            "SetEnv GIT_HTTP_EXPORT_ALL 1",
            f"ScriptAlias /git/ {run('git', '--exec-path').stdout.strip()}/git-http-backend/",
            f"DavLockDB {root}/locks",
            f"<Directory {root}/dav>\nDav On\n</Directory>",
        ]
        (root / "apache.conf").write_text("\n".join([*lines, ""]))
        apache = lab.pi.serve(PORT, "apache2", "-d", root, "-f", "apache.conf", "-DNO_DETACH", "-DFOREGROUND")
        yield root
        apache.kill()


def publish_over(lab, hop, *lines):
    """Starts doorstep and Traefik."""
    if hop == "plain":
        publish(lab, f'public_url = "{URL}"', *lines)
        return route_http(lab)
    pair = make_pair(lab.folder / "pair")
    publish(lab, f'public_url = "{URL}"', server_tls_keys(pair), *lines)
    transport = {"serverName": SERVER_NAME, "rootCAs": [str(pair / "ca.crt")]}
    return route_http(lab, f"https://{lab.pi.ipv4}:{PORT}", transport)


@pytest.mark.parametrize("hop", ["plain", "tls"])
def test_git_pushes_a_large_commit_and_clones_it(lab, served, hop):
    traefik = publish_over(lab, hop)
    settings = [
        f"http.sslCAInfo={traefik.wildcard.cert}",
        f"http.curloptResolve={HOST}:443:{lab.node.ipv4}",
        # Over HTTP/2, Debian 12's git client corrupts some large pushes, with or without doorstep.
        "http.version=HTTP/1.1",
        *("user.name=Test", "user.email=test@example.org", "core.compression=0"),
    ]

    def git(*arguments):
        return lab.stranger.run("git", *(word for setting in settings for word in ("-c", setting)), *arguments).stdout

    large = random.Random(0).randbytes(16 << 20)  # Above 1 MiB, git sends a probe and then a chunked request.
    git("init", "--initial-branch=main", "work")
    (lab.stranger.home / "work/large").write_bytes(large)
    git("-C", "work", "add", "large")
    git("-C", "work", "commit", "--message=Add a large file")
    git("-C", "work", "push", f"{URL}/git/repo.git", "main")
    assert (served / "repo.git/refs/heads/main").read_text() == git("-C", "work", "rev-parse", "HEAD")

    git("clone", f"{URL}/git/repo.git", "copy")
    assert (lab.stranger.home / "copy/large").read_bytes() == large


def cadaver(lab, traefik, *commands):
    """Runs one session. cadaver has no options for an address or a CA, so it gets its own view of those files."""
    hosts = lab.stranger.home / "hosts"
    hosts.write_text(f"{lab.node.ipv4} {HOST}\n")
    script = 'mount --bind "$1" /etc/hosts && mount --bind "$2" /etc/ssl/certs/ca-certificates.crt && cadaver "$3"'
    argv = ["unshare", "--mount", "sh", "-c", script, "sh", hosts, traefik.wildcard.cert, f"{URL}/dav/"]
    return lab.stranger.run(*argv, input="\n".join([*commands, ""])).stdout


@pytest.mark.parametrize("host_header", ["keep", "upstream"])
@pytest.mark.parametrize("hop", ["plain", "tls"])
def test_a_webdav_client_uploads_moves_and_locks(lab, served, hop, host_header):
    traefik = publish_over(lab, hop, f'host_header = "{host_header}"')
    first, second = (random.Random(seed).randbytes(2 << 20) for seed in (1, 2))
    (lab.stranger.home / "first").write_bytes(first)
    (lab.stranger.home / "second").write_bytes(second)

    # A move names its target in Destination, and a write to a locked file names the file and its token in If.
    commands = ["put first a", "move a b", "get b moved", "lock b", "put second b"]
    transcript = cadaver(lab, traefik, *commands)
    assert transcript.count("succeeded") == len(commands), transcript
    assert (lab.stranger.home / "moved").read_bytes() == first
    assert {path.name: path.read_bytes() for path in (served / "dav").glob("[ab]")} == {"b": second}
    assert traefik.request(f"{URL}/dav/b", method="PUT", body=b"without the token").status == 423
