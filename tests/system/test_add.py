"""The questions of `doorstep add`, on a real pseudo-terminal."""

import contextlib
import os
import pty
import select
import subprocess
import termios
import tomllib

import pytest

from support.programs import clean_environment, command
from support.site import PORT, URL, start_mirror
from support.waiting import PATIENCE, wait_for


class Terminal:
    def __init__(self, lab, *flags):
        self.settings = lab.pi.home / "doorstep.toml"
        self.screen, self.read_to = "", 0
        self.ours, theirs = pty.openpty()
        add = command(["doorstep", "add", "notes", "-c", self.settings, "--control-socket=control.sock", *flags])
        self.process = subprocess.Popen(
            ["ip", "netns", "exec", lab.pi.namespace, "setsid", "--ctty", *add],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=clean_environment({"TERM": "xterm", "NO_COLOR": "1"}),
            cwd=lab.pi.home,
        )
        os.close(theirs)

    def expect(self, words):
        while (found := self.screen.find(words, self.read_to)) < 0:
            assert select.select([self.ours], [], [], PATIENCE)[0], self.screen
            try:
                self.screen += os.read(self.ours, 4096).decode()
            except OSError:
                pytest.fail(f"it ended without {words!r}:\n{self.screen}")
        self.read_to = found + len(words)

    def answer(self, question, text):
        self.expect(question)
        wait_for("the prompt to take the keys", lambda: not termios.tcgetattr(self.ours)[3] & termios.ECHO)
        os.write(self.ours, text.encode() + b"\r")

    def app(self):
        self.expect("kubectl apply")
        assert self.process.wait(PATIENCE) == 0
        settings = tomllib.loads(self.settings.read_text())
        self.shared = settings["defaults"]["cluster"]
        return settings["apps"]["notes"]


@pytest.fixture
def terminal(lab):
    with contextlib.ExitStack() as stack:

        def start(*flags):
            made = Terminal(lab, *flags)
            stack.callback(os.close, made.ours)
            stack.callback(made.process.wait)
            stack.callback(made.process.kill)
            return made

        yield start


def route(lab):
    return ["--upstream=echo", f"--public-url={URL}", f"--allow={lab.node.ipv4}"]


def test_every_question_is_asked_again_until_its_answer_fits(lab, terminal):
    app = start_mirror(lab)
    asked = terminal()
    asked.expect(f"1. 127.0.0.1:{PORT}")
    asked.expect(f"(pid {app.pid})")
    asked.answer("Number", "7")
    asked.answer("type a number from 1 to 2", "1")
    asked.answer("The URL", "app.example.org")
    asked.answer(f"write {URL}", URL)
    asked.answer("The nodes", "node-1")
    asked.answer("error", f"{lab.node.ipv4}, {lab.node.ipv6}")
    asked.expect("Seen just now: an anonymous GET / gets 200")
    asked.answer("Number [1]", "")
    asked.answer("The name of a user", "ann")
    asked.answer("Password for ann", "correct horse")
    asked.answer("again", "correct horse")
    asked.answer("Add this", "y")
    users = lab.pi.home / "users"
    expected = {"listen": f"eth0:{PORT}", "upstream": f"127.0.0.1:{PORT}", "public_url": URL}
    assert asked.app() == {**expected, "auth": {"users_file": str(users), "users": ["ann"]}}
    assert asked.shared["address"] == lab.pi.ipv4
    assert users.read_text().startswith("ann:$2y$") and "horse" not in asked.screen


def test_the_list_of_listeners_takes_a_port(lab, terminal):
    asked = terminal(*route(lab)[1:], "--login=none")
    asked.answer("Number", "3000")
    asked.answer("Add this", "")
    assert asked.app()["upstream"] == "127.0.0.1:3000"


def test_a_middleware_is_written_with_its_namespace(lab, terminal):
    asked = terminal(*route(lab))
    asked.answer("Number", "3")
    asked.answer("Middleware's name", "sso")
    asked.answer("namespace", "apps")
    asked.answer("Add this", "")
    app = asked.app()
    assert (app["login"], app["cluster"], asked.shared["namespace"]) == ("traefik", {"middleware": "sso"}, "apps")


def test_a_tcp_app_is_asked_for_its_entry_point(lab, terminal):
    asked = terminal("--upstream=echo", "--mode=tcp", "--login=app", f"--allow={lab.node.ipv4}")
    asked.answer("Number", "1")
    asked.answer("that entry point", "mqtt")
    asked.answer("Add this", "")
    assert asked.app()["cluster"] == {"entrypoint": "mqtt"}
    lab.pi.run("doorstep", "manifests", "-c", asked.settings)


def test_no_login_takes_a_second_yes_and_ctrl_c_changes_nothing(lab, terminal):
    declined = terminal(*route(lab))
    declined.answer("Number", "5")
    declined.answer("Is that meant?", "")
    declined.expect("nothing was changed")
    interrupted = terminal(*route(lab))
    interrupted.answer("Number", "4")
    interrupted.answer("Add this", "\x03")
    assert declined.process.wait(PATIENCE) == 1 and interrupted.process.wait(PATIENCE) != 0
    assert termios.tcgetattr(interrupted.ours)[3] & termios.ECHO and "\x1b[?25l" not in interrupted.screen
    assert not list(lab.pi.home.iterdir())
