"""An upgrade from the last release's package, with everything that its commands had stored."""

import json
import shutil

from shipping.files import deb
from shipping.machine import booted
from shipping.traffic import PORT

from support.programs import CHECKOUT

HOST = "notes.example.org"
STORED = "find /etc/doorstep /root/pair /root/manifests -type f -exec sha256sum {} + | sort"


def test_users_tokens_tls_and_manifests_survive(tmp_path):
    with booted(tmp_path) as machine:
        [previous] = (CHECKOUT / "target/previous/dist").glob("doorstep_*_amd64.deb")
        shutil.copy(previous, machine.path("/root/previous.deb"))
        machine.sh("""
            apt-get install --yes /root/previous.deb
            cd /root
            doorstep pair --out pair --namespace apps
            install -D -o root -g doorstep -m 0640 -t /etc/doorstep/tls pair/ca.crt pair/server.crt pair/server.key
        """)
        keys = {
            "public_url": f"https://{HOST}",
            "auth.users_file": "/etc/doorstep/users",
            "auth.tokens_file": "/etc/doorstep/tokens",
            "tls.cert": "/etc/doorstep/tls/server.crt",
            "tls.key": "/etc/doorstep/tls/server.key",
            "tls.client_ca": "/etc/doorstep/tls/ca.crt",
            "cluster.namespace": "apps",
        }
        machine.configure(**keys)
        machine.sh("echo a-long-password | doorstep user add ann")
        token = json.loads(machine.sh("doorstep token add backup --json").stdout)["token"]
        machine.sh("systemctl enable --now doorstep && doorstep manifests --out /root/manifests")
        lab, pair = machine.lab, machine.path("/root/pair")

        def statuses():
            curl = f"curl -s -o /dev/null -w %{{http_code}} --cacert {pair}/ca.crt -H Host:{HOST}".split()
            curl += [f"https://doorstep.internal:{PORT}/", "--resolve", f"doorstep.internal:{PORT}:{lab.pi.ipv4}"]
            traefik = ["--cert", pair / "client.crt", "--key", pair / "client.key"]
            password, bearer = ["-u", "ann:a-long-password"], ["-H", f"Authorization: Bearer {token}"]
            attempts = [[*traefik, *password], [*traefik, *bearer], traefik, password]
            return [lab.node.run(*curl, *more, check=False).stdout for more in attempts]

        assert statuses() == ["200", "200", "401", "000"]
        stored, old = machine.sh(STORED).stdout, machine.show("MainPID")
        machine.sh(f"dpkg --install --force-confdef /mnt/dist/{deb('doorstep').name}")
        machine.wait_for_successor(old)
        assert statuses() == ["200", "200", "401", "000"]
        assert set(stored.splitlines()) <= set(machine.sh(STORED).stdout.splitlines())

        files = machine.sh("ls /root/manifests").stdout
        machine.sh("doorstep check --strict && doorstep status && doorstep manifests --out /root/manifests")
        assert machine.sh("ls /root/manifests").stdout == files
        assert f"Host(`{HOST}`)" in machine.path("/root/manifests/web-doorstep.yaml").read_text()
        machine.sh("doorstep pair --renew --out /root/pair")
