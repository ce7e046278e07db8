"""The real DSH with the plugin installed, and the workers and scripted reviewer behind it."""

import json
import os
import subprocess
from contextlib import ExitStack

from tests.support.dsh_rig import Call, Dsh, bash
from tests.support.fleet import Fleet
from tests.support.processes import run_dcar, wait_for
from tests.support.redis_server import RedisServer
from tests.support.reviewer import ScriptedReviewer, allow


def write(path, content="x"):
    return Call("write", {"file_path": str(path), "content": content})


def escalated(name):
    """A command that no rule allows. It creates the file `name`."""
    return bash(f"date > {name}")


class Service:
    """Redis, both workers and the reviewer. `config` is laid over the workers' file."""

    def __init__(self, directory, **config):
        with ExitStack() as stack:
            self.reviewer = stack.enter_context(ScriptedReviewer())
            self.server = stack.enter_context(RedisServer(directory / "redis"))
            self.url = self.server.url
            file = self.reviewer.config(**config.pop("review", {})) | config
            self.fleet = stack.enter_context(Fleet(directory / "fleet", self.url, file))
            self.fleet.start("rules", "llm")
            self._stack = stack.pop_all()

    def forget(self):
        """Puts the reviewer back as it started."""
        self.reviewer.requests.clear()
        self.reviewer._steps.clear()
        self.reviewer.default = allow()

    def events(self, session, kind, count=0):
        """One session's audit events of a kind, once there are at least `count`."""

        def found():
            return [e for e in self.fleet.events(kind) if e.get("sessionId") == session]

        wait_for(lambda: len(found()) >= count, what=f"{count} {kind} events")
        return found()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()


class Site:
    """One person's machine: a DSH home, a DCAR home and a workspace."""

    def __init__(self, directory, url=None):
        self.directory = directory
        self.dsh_home, self.dcar_home = directory / "dsh", directory / "dcar"
        self.workspace = directory / "工作区"
        self.workspace.mkdir(parents=True)
        self.profile = self.dsh_home / "profiles" / "sdk"
        self.env = {"DSH_HOME": str(self.dsh_home), "DCAR_HOME": str(self.dcar_home)}
        if url:
            self.env["DCAR_REDIS_URL"] = url

    def dcar(self, *arguments):
        return run_dcar(*arguments, env=os.environ | self.env)

    def install(self, *options):
        done = self.dcar("install", "dsh", "--profile", "sdk", *options)
        assert done.returncode == 0, done.stderr
        return self

    def start(self, *rows, config=None, env=None, **options):
        """DSH, with `rows` and the plugin's `config` in a patch of the user's."""
        rows = [*rows, *([{"id": "dcar", "config": config}] if config else [])]
        patch = self.directory / f"user-{os.urandom(4).hex()}.yml"
        patch.write_text(json.dumps(rows))
        return GatedDsh(
            dsh_home=self.dsh_home,
            workspace=self.workspace,
            patches=[patch],
            env=self.env | (env or {}),
            initialize_timeout_seconds=120,
            **options,
        )


class GatedDsh(Dsh):
    def say(self, line):
        """The text of a command that must succeed."""
        reply = self.command(line)
        assert reply["kind"] == "success", reply
        return reply["text"]

    def refusal(self, line):
        reply = self.command(line)
        assert reply["kind"] == "error", reply
        return reply["text"]

    def preset(self):
        return self.evaluate("ctx.get('permissionPresets').current(agent.session)")

    def update_row(self, row_id="dcar", **fields):
        """Changes a row of the running DSH, as its plugin manager and hot reload do."""
        entry = f"[...ctx.get('loader').entries()].find((e) => e.options.id === '{row_id}')"
        self.evaluate(f"(await {entry}.update({json.dumps(fields)}), ctx.get('loader').await())")

    def bridges(self):
        """The process ids of this DSH's own bridges."""
        parent = str(self.evaluate("process.pid"))
        command = ["ps", "-ww", "-A", "-o", "pid=,ppid=,args="]
        listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        rows = [line.split(maxsplit=2) for line in listed.splitlines()]
        return [int(r[0]) for r in rows if r[1] == parent and r[2].endswith("dcar_client.bridge")]
