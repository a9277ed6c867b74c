#!/usr/bin/env python3
"""Measures the idle agent's memory and CPU time, with ten apps and against a real API server.

Needs root, for the network namespaces, and the programs of .ci/install on PATH.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/system"))

from support.cluster import Cluster
from support.enrollment import AgentPi
from support.network import Lab


def cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder with doorstep and kubectl-doorstep")
    parser.add_argument("--seconds", type=int, default=240, help="the default covers two of the agent's reconnections")
    args = parser.parse_args()
    os.environ["DOORSTEP_BIN_DIR"] = str(args.folder.resolve())
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        cluster = Cluster(lab)
        pi = AgentPi(cluster, rotation_step="10m")
        cluster.apply(pi.enrollment.objects())
        pi.join()
        for number in range(10):
            pi.add(f"app{number}")
        slices = [text for text in pi.run("manifests").stdout.split("---\n") if "kind: EndpointSlice" in text]
        cluster.apply("---\n".join(slices))
        pi.agent.wait_for("ten addresses", lambda: pi.agent.log.count("points at") == 10)
        before = cpu_seconds(pi.agent.pid)
        time.sleep(args.seconds)
        used = cpu_seconds(pi.agent.pid) - before
        assert pi.status()["is_healthy"]
        memory = dict(re.findall(r"(\w+): +(\d+) kB", Path(f"/proc/{pi.agent.pid}/smaps_rollup").read_text()))
    pss, anonymous = (int(memory[key]) / 1024 for key in ("Pss", "Pss_Anon"))
    print(f"PSS {pss:.1f} MiB, of which {anonymous:.1f} anonymous; {100 * used / args.seconds:.3f}% of a core")


if __name__ == "__main__":
    main()
