"""Where the release files and the installed tools are, and what every shipped program must be."""

import os
import re
import tomllib
from pathlib import Path

from support.programs import CHECKOUT, run

DIST = CHECKOUT / "dist"
TOOLS = Path(os.environ["CHECK_TOOLS"])
CARGO_HOME = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
VERSION: str = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["package"]["version"]
ARCHITECTURES = ("amd64", "arm64")
PROGRAMS = ("doorstep", "kubectl-doorstep")
BUILD_TIMEOUT = 3600


def deb(program: str, architecture: str = "amd64") -> Path:
    return DIST / f"{program}_{VERSION.replace('-', '~')}-1_{architecture}.deb"


def tarball(program: str, architecture: str = "amd64") -> Path:
    return DIST / f"{program}-{VERSION}-linux-{architecture}.tar.gz"


def assert_portable(binary: Path, architecture: str, *, static: bool = True) -> None:
    """Stripped, static or in need of glibc alone, and loadable with any page size that the architecture has."""
    report = run("readelf", "--wide", "--file-header", "--segments", "--sections", "--dynamic", binary).stdout
    assert re.search({"amd64": r"Machine: .*X86-64", "arm64": r"Machine: +AArch64"}[architecture], report), report
    assert ".symtab" not in report, report
    assert ("INTERP" not in report) == static, report
    for library in re.findall(r"\(NEEDED\).*\[(.+)\]", report):
        assert not static and re.match(r"(libc|libm|libdl|libpthread|librt|libgcc_s|ld-linux-\w+)\.so", library), report
    alignments = [int(found, 16) for found in re.findall(r"(?m)^ +LOAD .* (0x\w+)$", report)]
    assert min(alignments) >= {"amd64": 4096, "arm64": 65536}[architecture], report
    if (binary.name, architecture) == ("doorstep", "arm64"):
        assert binary.stat().st_size <= 10 * 2**20, f"{binary} has {binary.stat().st_size} bytes"
