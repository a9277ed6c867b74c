"""A Pi's enrollment in the lab's cluster, and its agent as a plain process."""

import json
import subprocess
from typing import Any

from support.cluster import Cluster
from support.household import Household
from support.plugin import make, node
from support.programs import Process
from support.waiting import wait_for

LAN = "10.77.0.0/24"
API_PORT = 6444


class Enrollment:
    """A device with a namespace of its own. The Pi reaches the API server through a relay, which a test may cut."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.namespace = self.device = cluster.new_namespace()
        self.name = f"doorstep-agent-{self.device}"
        # A controller would make the service account.
        cluster.apply([node("first", cluster.lab.node.ipv4), make("v1", "ServiceAccount", "default")])
        cluster.kubectl("config", "set-cluster", "lab", "--tls-server-name=127.0.0.1")
        self.connect_api()

    def connect_api(self) -> None:
        listen = f"TCP-LISTEN:{API_PORT},fork,reuseaddr"
        self.relay = self.cluster.lab.node.serve(API_PORT, "socat", listen, "TCP:127.0.0.1:6443")

    def objects(self, *flags: str) -> Any:
        enroll = ["doorstep", "enroll", self.device, "-n", self.namespace, "--lan", LAN, "--json", *flags]
        return json.loads(self.cluster.kubectl(*enroll).stdout)["items"]

    def token(self) -> str:
        """The input for `doorstep join`."""
        server = f"--server=https://{self.cluster.lab.node.ipv4}:{API_PORT}"
        return self.cluster.kubectl("doorstep", "enroll", self.device, "-n", self.namespace, "--token", server).stdout

    def secret(self) -> Any:
        return self.cluster.get("secret", "-n", self.namespace, self.name).get("data")


class AgentPi(Household):
    """The settings, and an agent beside them."""

    def __init__(self, cluster: Cluster, rotation_step: str = "4s") -> None:
        self.rotation_step = rotation_step
        self.enrollment = Enrollment(cluster)
        super().__init__(cluster, cluster.lab.pi, self.enrollment.device)
        self.folder = self.host.home / f"{self.enrollment.device}-agent"
        self.folder.mkdir()
        self.start_agent()

    def start_agent(self, *prefix: str) -> Process:
        flags = ["--state-dir", str(self.folder), "--rotation-step", self.rotation_step]
        self.agent = self.host.start(*prefix, "kubectl-doorstep", "agent", *flags)
        self.agent.wait_for("the agent's socket", self.status)
        return self.agent

    def join(self, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.run("join", f"--agent-socket={self.folder}/agent.sock", input=self.enrollment.token(), **options)

    def status(self) -> Any:
        """What the agent itself says, or `None` if it does not answer."""
        asked = self.host.run("socat", "-t5", "-", f"UNIX:{self.folder}/agent.sock", input="status\n", check=False)
        return json.loads(asked.stdout or "null")

    def state(self) -> Any:
        return json.loads((self.folder / "state.json").read_text())

    def url(self, app: str) -> str:
        return f"https://{self.enrollment.device}-{app}.example.org"

    def add(self, app: str, *flags: str, upstream: str = "echo") -> None:
        self.run("add", app, f"--upstream={upstream}", "--public-url", self.url(app), "--login=none", *flags)

    def wait_healthy(self) -> None:
        wait_for("a healthy agent", lambda: (self.status() or {}).get("is_healthy"))

    def doctor(self) -> Any:
        """The line of `doctor` about the agent."""
        checks = json.loads(self.run("doctor", "--json", check=False).stdout)["checks"]
        return next(line for line in checks if line["id"] == "agent")
