"""A real `cross build`, and its binary under qemu."""

import json
import re

import pytest
from shipping.files import BUILD_TIMEOUT, CARGO_HOME, TOOLS, assert_portable
from shipping.podman import STAND_IN, Podman
from shipping.traffic import PORT, assert_refused, assert_served, lab_with_app

from support.programs import CHECKOUT, run

TARGET = "aarch64-unknown-linux-gnu"
# Where qemu finds the glibc that the binary was linked against.
LIBRARIES = TOOLS / "compiler-root/usr/aarch64-linux-gnu"


@pytest.fixture(scope="module")
def cross_build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cross")
    podman = Podman(folder)
    podman.import_stand_in(CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER="aarch64-linux-gnu-gcc")
    # The project's own Cross.toml, with only the image changed.
    environment = podman.environment | {
        "CROSS_TARGET_AARCH64_UNKNOWN_LINUX_GNU_IMAGE": STAND_IN,
        "CROSS_CONTAINER_ENGINE": "podman",
        # The build is offline, so it takes the host's crates.
        "CROSS_CONTAINER_OPTS": f"--network=host --pull=never -v {CARGO_HOME}:{CARGO_HOME} -e CARGO_HOME={CARGO_HOME}",
        "CROSS_CUSTOM_TOOLCHAIN": "1",
        "CARGO_HOME": str(CARGO_HOME),
        "RUSTUP_HOME": str(folder / "rustup"),
        "XARGO_HOME": str(folder / "xargo"),
    }
    run("rustup", "toolchain", "link", "rust", TOOLS / "rust", env=environment)

    # A folder of its own, since .ci/full builds the release files for this target at the same time.
    target = CHECKOUT / "target/cross"

    def build(*options):
        arguments = ["build", *options, "--target", TARGET, "--target-dir", target, "--locked", "--offline"]
        done = run(TOOLS / "cross/bin/cross", *arguments, env=environment, cwd=CHECKOUT, timeout=BUILD_TIMEOUT)
        assert "Falling back" not in done.stdout + done.stderr, done.stderr
        return target / TARGET

    return build


@pytest.fixture(scope="module")
def binary(cross_build):
    return cross_build("--release") / "release/doorstep"


def test_cross_builds_the_agent(cross_build):
    folder = cross_build("--profile", "plugin", "--features", "kube", "--bin", "kubectl-doorstep")
    agent = folder / "plugin/kubectl-doorstep"
    assert_portable(agent, "arm64", static=False)
    assert "--state-dir" in run("qemu-aarch64-static", "-L", LIBRARIES, agent, "agent", "--help").stdout


def test_cross_gives_a_small_binary_that_needs_only_glibc(binary):
    assert_portable(binary, "arm64", static=False)


def test_the_black_box_tests_pass_on_a_cortex_a53(binary):
    """The tests themselves run natively. Where they look for the debug build, they find the aarch64 one."""
    messages = map(json.loads, (CHECKOUT / "target/harness.json").read_text().splitlines())
    built = {message["target"]["name"]: message["executable"] for message in messages if message.get("executable")}
    script = """
        mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
        cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
        mount --bind "$0" "$1"
        exec "$2"
    """
    # In a user namespace the registration is private.
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    argv = [*private, "sh", "-ec", script, binary, built["doorstep"], built["proxy"]]
    emulation = {"QEMU_CPU": "cortex-a53", "QEMU_LD_PREFIX": str(LIBRARIES)}
    done = run(*argv, env=emulation, cwd=CHECKOUT, timeout=BUILD_TIMEOUT)
    assert re.search(r"test result: ok\. [1-9]\d* passed", done.stdout), done.stdout
    print(done.stdout)


@pytest.mark.parametrize(("cpu", "page_size"), [("cortex-a72", 4096), ("cortex-a76", 16384)], ids=["pi4", "pi5"])
def test_it_serves_on_later_pis(binary, tmp_path, cpu, page_size):
    with lab_with_app(tmp_path) as lab:
        flags = f"--listen {lab.pi.ipv4}:{PORT} --upstream 127.0.0.1:{PORT} --allow {lab.node.ipv4}"
        qemu = ["qemu-aarch64-static", "-L", LIBRARIES, "-cpu", cpu, "-p", page_size]
        proxy = lab.pi.serve(PORT, *qemu, binary, "run", *flags.split())
        assert_served(lab.node)
        assert_refused(lab.stranger)
        assert proxy.stop() == 0


def test_it_looks_up_an_upstream_by_name(binary, tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.1 app.test\n")
    with_hosts = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/hosts; exec "$@"', hosts]
    with lab_with_app(tmp_path) as lab:
        flags = f"--listen {lab.pi.ipv4}:{PORT} --upstream app.test:{PORT} --allow {lab.node.ipv4}"
        argv = ["qemu-aarch64-static", "-L", LIBRARIES, binary, "run", "--allow-remote-upstream", *flags.split()]
        proxy = lab.pi.serve(PORT, *with_hosts, *argv)
        assert_served(lab.node)
        assert proxy.stop() == 0
