"""A CalDAV client that has to pass doorstep's login and Radicale's own."""

import json
import sys

import pytest

from support.programs import run
from support.site import HOST, PORT, URL, route_http
from test_login import guard

PASSWORD = "a long password"
CLIENT = """
import caldav, datetime, json, socket, sys
node, options = sys.argv[1], json.loads(sys.argv[2])
resolve = socket.getaddrinfo
socket.getaddrinfo = lambda _, *rest, **more: resolve(node, *rest, **more)
calendar = caldav.DAVClient(**options).principal().make_calendar(name="family")
calendar.save_event(dtstart=datetime.date(2027, 1, 4), summary="Dentist")
print(*(event.icalendar_component["summary"] for event in calendar.events()))
"""


def start_radicale(lab, name):
    run("htpasswd", "-cbm", lab.pi.home / "radicale.users", name, PASSWORD)
    lab.pi.serve(
        PORT,
        *("radicale", "--config", "", f"--server-hosts=127.0.0.1:{PORT}", "--storage-filesystem-folder=calendars"),
        *("--auth-type=htpasswd", "--auth-htpasswd-filename=radicale.users", "--auth-delay=0"),
    )


def add_an_event(lab, name, **options):
    login = {"url": URL, "username": name, "password": PASSWORD, "ssl_verify_cert": False, **options}
    return lab.stranger.run(sys.executable, "-c", CLIENT, lab.node.ipv4, json.dumps(login), check=False)


@pytest.mark.parametrize("passes", [True, False])
def test_one_password_for_both_needs_pass_password(lab, passes):
    start_radicale(lab, "ann")
    lab.pi.run("doorstep", "user", "add", "ann", "--file", "users", input=PASSWORD)
    guard(lab, f"auth.pass_password = {json.dumps(passes)}")
    assert 'realm="doorstep app"' in route_http(lab).request(URL).headers["WWW-Authenticate"]
    done = add_an_event(lab, "ann")
    assert done.stdout == "Dentist\n" if passes else "AuthorizationError" in done.stderr, done.stderr


def test_a_token_header_leaves_the_password_to_the_app(lab):
    start_radicale(lab, "calendar-owner")
    token = lab.pi.run("doorstep", "token", "add", "phone", "--file", "tokens").stdout.strip()
    guard(lab, 'auth.tokens_file = "tokens"')
    refusal = route_http(lab).request(f"https://{HOST}", method="PROPFIND", headers={"Doorstep-Token": token})
    assert refusal.status == 401 and "Radicale" in refusal.headers["WWW-Authenticate"]
    assert "AuthorizationError" in add_an_event(lab, "calendar-owner").stderr
    done = add_an_event(lab, "calendar-owner", headers={"Doorstep-Token": token})
    assert done.stdout == "Dentist\n", done.stderr
