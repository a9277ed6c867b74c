"""Over HTTP/2, Traefik sends every request down one connection, so uploads that stall must not use up its window."""

import hashlib
import random
import re
import time

from support.proxy import start_doorstep
from support.site import PORT, URL, route_http, settings
from support.stalls import CONTROL_SOCKET, app_statuses, sockets, start_stalling_app

FROM_TRAEFIK = f"sport = :{PORT}"
TO_APP = f"dport = :{PORT}"


def wait_until_nothing_arrives(lab, proxy):
    def received():
        return re.findall(r"bytes_received:(\d+)", "".join(sockets(lab.pi, proxy, FROM_TRAEFIK)))

    def is_still():
        before = received()
        time.sleep(0.3)
        return received() == before

    proxy.wait_for("the uploads to stall", is_still)


def assert_posts_are_answered(traefik):
    for size in (10, 2 << 20):
        body = random.Random(size).randbytes(size)
        response = traefik.request(f"{URL}/digest", method="POST", body=body)
        assert (response.status, response.text) == (200, hashlib.sha256(body).hexdigest())


def test_stalled_uploads_starve_no_other_post_and_are_freed(lab, tmp_path):
    app = start_stalling_app(lab.pi, PORT)
    proxy = start_doorstep(lab.pi, f"{CONTROL_SOCKET}\n{settings(lab)}")
    traefik = route_http(lab, f"h2c://{lab.pi.ipv4}:{PORT}")
    assert_posts_are_answered(traefik)
    upload = tmp_path / "upload"
    with upload.open("wb") as file:
        file.truncate(64 << 20)

    uploaders = []
    for more, total in ((25, 25), (75, 100)):
        # Over HTTP/2, as from browsers: Traefik does not notice that a blocked HTTP/1 uploader has left.
        load = [f"--clients={more}", f"--requests={more}", f"--data={upload}"]
        uploaders.append(lab.stranger.start("h2load", *load, f"https://{lab.node.ipv4}/hang"))
        app.wait_for(f"{total} uploads", lambda total=total: app.log.count("got /hang") == total)
        wait_until_nothing_arrives(lab, proxy)
        assert_posts_are_answered(traefik)
        assert len(sockets(lab.pi, proxy, FROM_TRAEFIK)) == 1
        assert sum("timer:(persist" in line for line in sockets(lab.pi, proxy, TO_APP)) == total

    for uploader in uploaders:
        uploader.kill()
    proxy.wait_for("the sockets to the app to close", lambda: not sockets(lab.pi, proxy, TO_APP))
    assert_posts_are_answered(traefik)

    def holds_nothing():
        share = app_statuses(lab.pi)["app"]["share"]
        assert not any(share["shed"].values())
        return share["memory"] == share["descriptors"] == 0

    traefik.process.kill()
    proxy.wait_for("the app's share to be empty", holds_nothing)
