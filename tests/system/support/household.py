"""A Pi with many apps, managed only by the commands that doorstep prints."""

import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from support.cluster import Cluster
from support.network import Host
from support.plugin import make
from support.programs import Argument, Process
from support.traefik import Traefik

ALICE = {"Authorization": "Basic YWxpY2U6c2VjcmV0"}


def add_login(cluster: Cluster, namespace: str) -> None:
    """The Middleware `login`, which admits ALICE."""
    meta, users = {"namespace": namespace}, "alice:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="
    spec = {"basicAuth": {"secret": "login", "removeHeader": True}}
    secret = make("v1", "Secret", "login", meta, stringData={"users": users})
    cluster.apply([secret, make("traefik.io/v1alpha1", "Middleware", "login", meta, spec=spec)])


class Household:
    """The settings on one Pi. The node plays the user's laptop, which has kubectl and sees the same file."""

    def __init__(self, cluster: Cluster, host: Host, name: str) -> None:
        self.cluster, self.host = cluster, host
        self.file = host.home / f"{name}.toml"
        self.socket = f"--control-socket={host.home / name}.sock"

    def run(self, *arguments: Argument, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.host.run("doorstep", *arguments, "-c", self.file, self.socket, **options)

    def start(self) -> Process:
        proxy = self.host.start("doorstep", "run", "-c", self.file, self.socket)
        proxy.wait_for("the proxy", lambda: self.run("health", check=False).returncode == 0)
        return proxy

    def edit(self, old: str, new: str) -> None:
        """One edit, in one place."""
        text = self.file.read_text()
        assert text.count(old) == 1, text
        self.file.write_text(text.replace(old, new))

    def paste(self, command: str) -> subprocess.CompletedProcess[str]:
        return self.cluster.run("bash", "-eo", "pipefail", "-c", command)

    def apply(self) -> None:
        """Applies the manifests, and runs the command that they print for pruning."""
        applied = self.paste(f"doorstep manifests -c {self.file} | kubectl apply --validate=strict -f -")
        self.paste(applied.stderr.splitlines()[-1])

    def printed(self) -> set[tuple[str, str, str]]:
        return names(json.loads(self.run("manifests", "--json").stdout))

    def in_cluster(self) -> set[tuple[str, str, str]]:
        device = json.loads(self.run("manifests", "--json").stdout)["items"][0]["metadata"]["labels"]
        kinds = "services,endpointslices,ingresses,ingressroutes,middlewares,serverstransports,traefikservices"
        selector = f"doorstep.internal/device={device['doorstep.internal/device']}"
        return names(self.cluster.get(kinds, "-A", "-l", selector))


def names(objects: Any) -> set[tuple[str, str, str]]:
    return {(item["kind"], item["metadata"]["namespace"], item["metadata"]["name"]) for item in objects["items"]}


@contextmanager
def watched(traefik: Traefik, url: str) -> Iterator[list[int]]:
    """The status of every anonymous request, sent one after another for as long as the block runs."""
    statuses: list[int] = []
    done = threading.Event()

    def visit() -> None:
        while not done.wait(0.005):
            statuses.append(traefik.request(url).status)

    visitor = threading.Thread(target=visit)
    visitor.start()
    try:
        yield statuses
    finally:
        assert visitor.is_alive(), "a request failed"
        done.set()
        visitor.join()
