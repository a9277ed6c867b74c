"""Starting the app that stalls, and seeing what doorstep holds for it."""

import json
import sys
from typing import Any

from support import stalling_app
from support.network import Host
from support.programs import Process

CONTROL_SOCKET = 'control_socket = "control.sock"'


def start_stalling_app(host: Host, *ports: int) -> Process:
    return host.serve(ports[-1], sys.executable, stalling_app.__file__, *ports)


def app_statuses(host: Host) -> dict[str, Any]:
    """By name, from a doorstep whose settings have `CONTROL_SOCKET`."""
    status = json.loads(host.run("doorstep", "status", "--json", "--control-socket=control.sock").stdout)
    return {app["name"]: app for app in status["apps"]}


def sockets(host: Host, process: Process, selector: str) -> list[str]:
    """The connections that the process has open, as ss(8) describes them. A selector is such as "dport = :80"."""
    lines = host.run("ss", "-HOtnpoi", selector).stdout.splitlines()
    return [line for line in lines if f"pid={process.pid}," in line]
