"""A burst of downloads beside a slow phone, behind Traefik on a 100 Mbit/s link, and under a real memory limit."""

import os
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.proxy import start_doorstep
from support.site import PORT, URL, route_http, settings
from support.stalls import CONTROL_SOCKET, app_statuses, start_stalling_app

SIZE = 400_000


def fetch(connection, path, pause=0.0):
    """The length of the body."""
    with connection:
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: app.example.org\r\nConnection: close\r\n\r\n".encode())
        time.sleep(pause)
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
        return len(body) if head.startswith(b"HTTP/1.1 200") else head[:12]


def watch(connection, hurry):
    """Reads 50 KB/s until it is told to hurry. Returns how much it has read in all."""
    with connection:
        connection.sendall(b"GET /download HTTP/1.1\r\nHost: app.example.org\r\nConnection: close\r\n\r\n")
        length = 0
        while data := connection.recv(1 << 20 if hurry.is_set() else 5000):
            length += len(data)
            hurry.wait(len(data) / 50_000)
        return length


@pytest.mark.parametrize("count", [100, 500])
def test_a_burst_behind_traefik_all_arrives_and_the_phone_is_not_cut(lab, count):
    start_stalling_app(lab.pi, PORT)
    start_doorstep(lab.pi, f'{CONTROL_SOCKET}\nmax_memory = "32MiB"\n{settings(lab)}')
    traefik = route_http(lab)
    lab.pi.run(
        "tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", "100mbit", "burst", "64kb", "latency", "50ms"
    )
    connections = [lab.stranger.open(URL, lab.node.ipv4, traefik.tls) for _ in range(count + 1)]
    hurry = threading.Event()
    with ThreadPoolExecutor(count + 1) as threads:
        phone = threads.submit(watch, connections.pop(), hurry)
        time.sleep(2)  # The phone's head start, in which it fills every buffer on its way.
        try:
            lengths = list(threads.map(lambda connection: fetch(connection, "/photo"), connections))
        finally:
            hurry.set()
        assert lengths == [SIZE] * count
        assert phone.result() > 16 << 20
    shed = app_statuses(lab.pi)["app"]["share"]["shed"]
    assert shed["blocked"] == shed["waiting"] == 0


@contextmanager
def memory_cgroup(limit):
    """A new cgroup below our own. Yields the file that takes a process, and the one that counts kills."""
    own = Path("/proc/self/cgroup").read_text()
    if found := re.search(r"^\d+:memory:(.*)$", own, re.MULTILINE):
        parent, files = f"/sys/fs/cgroup/memory{found[1]}", ("memory.limit_in_bytes", "memory.oom_control")
    else:
        parent, files = f"/sys/fs/cgroup{own.rpartition('::')[2].strip()}", ("memory.max", "memory.events")
    group = Path(parent, f"doorstep-test-{os.getpid()}")
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"no cgroup can be made: {error}")
    try:
        if not (group / files[0]).exists():
            pytest.skip("our cgroup does not delegate the memory controller")
        (group / files[0]).write_text(str(limit))
        yield group / "cgroup.procs", group / files[1]
    finally:
        group.rmdir()


def test_late_readers_all_arrive_under_a_cgroup_limit(lab):
    start_stalling_app(lab.pi, PORT)
    with memory_cgroup(32 << 20) as (processes, events):
        proxy = start_doorstep(lab.pi, f'max_memory = "32MiB"\n{settings(lab)}')
        try:
            processes.write_text(str(proxy.pid))
            connections = [lab.node.connect(lab.pi.ipv4, PORT) for _ in range(300)]
            for connection in connections:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
            with ThreadPoolExecutor(300) as threads:
                lengths = list(threads.map(lambda one: fetch(one, "/photo", pause=0.7), connections))
            assert lengths == [SIZE] * 300
            assert "oom_kill 0" in events.read_text()
        finally:
            proxy.kill()
