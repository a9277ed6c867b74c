"""The Dockerfiles, built from this checkout, and their images under podman."""

import json
import os
import re
from pathlib import Path

import pytest
from shipping.files import ARCHITECTURES, CARGO_HOME, TOOLS, assert_portable
from shipping.podman import STAND_IN, Podman
from shipping.traffic import APP, PORT, assert_refused, assert_served, entering, lab_with_app

from support.programs import CHECKOUT, Process, program, run
from support.waiting import wait_for


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    podman = Podman(tmp_path_factory.mktemp("images"))
    target = CHECKOUT / "target"
    target.mkdir(exist_ok=True)
    # The builder gets the toolchain, crates and target folder at the host's paths, so it reuses cross/release's work.
    podman.import_stand_in(
        PATH=f"{TOOLS}/rust/bin:/usr/bin", CARGO_HOME=CARGO_HOME, CARGO_TARGET_DIR=target, CARGO_NET_OFFLINE="true"
    )
    volumes = [f"--volume={folder}:{folder}" for folder in (TOOLS / "rust", CARGO_HOME, target)]
    # A chroot, because a build cannot be told to do without cgroups as a container can.
    options = f"--format=docker --isolation=chroot --pull=never --layers=false --build-arg=BUILDER={STAND_IN}".split()
    images = [(architecture, architecture, "Dockerfile") for architecture in ARCHITECTURES]
    for tag, architecture, file in [("agent", "amd64", "cross/agent.Dockerfile"), *images]:
        # With --platform, podman 4.3 would want the builder for that architecture too.
        platform = [f"--build-arg=TARGETARCH={architecture}", f"--build-arg=TARGETPLATFORM=linux/{architecture}"]
        podman("build", *options, *volumes, *platform, f"--tag={tag}", f"--file={CHECKOUT / file}", CHECKOUT)
    return podman


@pytest.fixture
def lab(podman, tmp_path):
    with lab_with_app(tmp_path) as lab:
        yield lab
        print(podman("logs", "--latest", check=False).stderr)
        podman("rm", "--all", "--force", "--time=0")


def wait_listening(lab):
    wait_for("the listener", lambda: f"{lab.pi.ipv4}:{PORT}" in lab.pi.listeners())


def start(podman, lab, architecture, *options, **settings):
    settings = {"LISTEN": f"eth0:{PORT}", "UPSTREAM": f"127.0.0.1:{PORT}", "ALLOW": lab.node.ipv4} | settings
    argv = ["podman", "run", "--detach", "--name=proxy", "--pull=never", "--network=host", "--cap-drop=all"]
    argv += ["--read-only", "--read-only-tmpfs=false", "--security-opt=no-new-privileges", *options]
    argv += [f"--env=DOORSTEP_{name}={value}" for name, value in settings.items()]
    if architecture == "arm64":
        argv += [f"--volume={program('qemu-aarch64-static')}:/qemu:ro", "--entrypoint=/qemu", "--no-healthcheck"]
        argv += ["arm64", "-cpu", "cortex-a53", "/usr/bin/doorstep", "run"]
    else:
        argv += [architecture]
    run(*entering(lab.pi), *argv, env=podman.environment)
    wait_listening(lab)


def state(podman, name="proxy"):
    return json.loads(podman("container", "inspect", name).stdout)[0]["State"]


def assert_unprivileged(pid, user="65532"):
    status = dict(re.findall(r"(\w+):\s+(\w+)", Path(f"/proc/{pid}/status").read_text()))
    assert (status["Uid"], int(status["CapBnd"], 16), status["NoNewPrivs"]) == (user, 0, "1")
    assert re.search(r"(?m)^\S+ / \S+ ro,", Path(f"/proc/{pid}/mounts").read_text())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_image_holds_only_the_program_and_licences(podman, architecture):
    assert json.loads(podman("image", "inspect", architecture).stdout)[0]["Architecture"] == architecture
    root = Path(podman("image", "mount", architecture).stdout.strip())
    files = {file.name for file in root.rglob("*") if file.is_file()}
    assert files == {"doorstep", "doorstep.licences", "LICENSE-APACHE", "LICENSE-MIT"}
    assert_portable(root / "usr/bin/doorstep", architecture)
    podman("image", "unmount", architecture)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_it_serves_the_node_refuses_a_stranger_and_stops_on_sigterm(podman, lab, architecture):
    # With so long a drain, a stop that waited out the resting connection would end in SIGKILL.
    start(podman, lab, architecture, DRAIN_TIMEOUT="10m")
    assert_unprivileged(state(podman)["Pid"])
    assert_served(lab.node)
    assert_refused(lab.stranger)
    with lab.node.connect(lab.pi.ipv4, PORT) as resting:
        resting.sendall(b"GET / HTTP/1.1\r\nHost: pi\r\n\r\n")
        assert resting.recv(4096).startswith(b"HTTP/1.1 200")
        podman("stop", "--time=10", "proxy")
    assert state(podman)["ExitCode"] == 0


def test_the_health_check_follows_the_proxy(podman, lab):
    start(podman, lab, "amd64")
    wait_for("health", lambda: podman("healthcheck", "run", "proxy", check=False).returncode == 0)
    podman("kill", "--signal=STOP", "proxy")
    assert podman("healthcheck", "run", "proxy", check=False).stdout.strip() == "unhealthy"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_dns_upstream_resolves_with_no_libraries(podman, lab, architecture):
    lab.pi.start("/usr/bin/python3", APP.with_name("name_server.py")).wait_log("ready")
    start(podman, lab, architecture, "--dns=127.0.0.1", UPSTREAM=f"app.test:{PORT}", ALLOW_REMOTE_UPSTREAM="true")
    assert_served(lab.node)


def test_without_settings_it_exits_and_says_why(podman):
    done = podman("run", "--rm", "--pull=never", "--network=host", "amd64", check=False)
    assert done.returncode == 2
    assert "listen" in done.stderr


def test_the_compose_example_runs(podman, lab, tmp_path):
    podman("tag", "amd64", "doorstep")
    example = (CHECKOUT / "cross/compose.yaml").read_text()
    (tmp_path / "compose.yaml").write_text(example.replace("192.0.2.0/28", lab.node.ipv4))
    socket = Path("/run/podman-api.sock")
    serve = ["podman", "system", "service", "--time=0", f"unix://{socket}"]
    service = Process([*entering(lab.pi), *serve], tmp_path / "service.log", podman.environment)
    lab.processes.append(service)
    service.wait_for("podman's API", socket.exists)
    compose = ["/usr/bin/docker-compose", f"--host=unix://{socket}", "--project-name=example"]
    run(*compose, "up", "--detach", "--no-build", cwd=tmp_path)
    wait_listening(lab)
    assert_unprivileged(state(podman, "example_doorstep_1")["Pid"])
    assert_served(lab.node, host="dashboard.example.org")
    assert_refused(lab.stranger)


def test_the_agent_waits_for_a_join_and_stops_on_sigterm(podman, lab, tmp_path):
    folder = tmp_path / "agent"
    folder.mkdir()
    os.chown(folder, 65533, 65532)
    argv = ["podman", "run", "--detach", "--name=agent", "--pull=never", "--network=host", "--cap-drop=all"]
    argv += ["--read-only", "--security-opt=no-new-privileges", f"--volume={folder}:/var/lib/doorstep-agent", "agent"]
    run(*entering(lab.pi), *argv, env=podman.environment)
    wait_for("the agent's socket", (folder / "agent.sock").exists)
    assert_unprivileged(state(podman, "agent")["Pid"], user="65533")
    podman("stop", "--time=10", "agent")
    assert state(podman, "agent")["ExitCode"] == 0
