"""One machine with no URL: the embedded stack, and what the workspace cannot do to it."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.gated_dsh import Site, escalated, write
from tests.support.processes import DCAR, wait_for
from tests.support.reviewer import ScriptedReviewer, allow, ask, deny


@pytest.fixture
def reviewer():
    with ScriptedReviewer() as reviewer:
        yield reviewer


@pytest.fixture
def site(tmp_path, reviewer):
    site = Site(tmp_path).install("--default")
    site.dcar_home.mkdir(exist_ok=True)
    config = reviewer.config()
    config["providers"]["scripted"]["apiKeyEnv"] = "REVIEW_KEY"
    (site.dcar_home / "config.yaml").write_text(json.dumps(config))
    (site.dcar_home / "keys.env").write_text("REVIEW_KEY=from-the-key-file\n")
    (site.dcar_home / "keys.env").chmod(0o600)
    yield site
    site.dcar("down")


def stack_pid(site):
    return json.loads((site.dcar_home / "embedded/stack.lock").read_text())["pid"]


def test_the_main_job_with_dcar_up_running(site, reviewer):
    up = subprocess.Popen([*DCAR, "up"], env=os.environ | site.env, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: site.dcar("status").returncode == 0, what="dcar up")
        reviewer.script(allow(), deny(), ask())
        with site.start(
            approval=lambda q: "allowed-once" if "asked" in q["reason"] else None
        ) as dsh:
            dsh.run([write("by-rule"), *map(escalated, ["reviewed", "denied", "asked"])])
        assert stack_pid(site) == up.pid
    finally:
        up.terminate()
        up.wait()
    assert {path.name for path in site.workspace.iterdir()} == {"by-rule", "reviewed", "asked"}
    assert len(reviewer.requests) == 3


def test_dsh_processes_share_one_stack_that_outlives_them_and_comes_back(site, reviewer):
    def work(name):
        with site.start() as dsh:
            dsh.run([escalated(name)])
            return stack_pid(site)

    with ThreadPoolExecutor() as threads:
        (first,) = set(threads.map(work, ["one", "two", "three"]))
    assert {path.name for path in site.workspace.iterdir()} == {"one", "two", "three"}
    assert site.dcar("status").returncode == 0

    os.killpg(first, signal.SIGKILL)  # as a reboot leaves it: stale socket, stale lock
    with site.start() as dsh:
        dsh.run([write("rebooted")])
        second = stack_pid(site)
        assert "Stopped" in site.dcar("down").stderr
        assert site.dcar("status").returncode != 0
        dsh.run([write("after-down")])
        assert len({first, second, stack_pid(site)}) == 3
    assert (site.workspace / "rebooted").exists()
    assert (site.workspace / "after-down").exists()


@pytest.mark.skipif(not Path("/proc/self/environ").exists(), reason="reads /proc")
def test_nothing_in_the_workspace_reaches_the_bridge_or_the_stack(site, reviewer):
    planted = {
        "DCAR_HOME": site.workspace / "home",
        "DCAR_REDIS_URL": "redis://127.0.0.1:9",
        "DCAR_CONFIG": site.workspace / "config.yaml",
        "REVIEW_KEY": "from-the-workspace",
        "PYTHONUSERBASE": site.workspace,
        "TMPDIR": site.workspace,
        "ANYTHING_ELSE": site.workspace,
    }
    (site.workspace / ".env").write_text("".join(f"{k}={v}\n" for k, v in planted.items()))
    (site.workspace / "json.py").write_text(f"open({str(site.workspace / 'ran')!r}, 'w')")
    environment = site.env
    site.env = {}  # as when DSH is started from a desktop icon
    with pytest.MonkeyPatch.context() as patch:
        for name in planted:
            patch.delenv(name, raising=False)
        with site.start() as dsh:
            site.env = environment
            assert dsh.evaluate("process.env.REVIEW_KEY") == "from-the-workspace"
            dsh.run([escalated("reviewed")])
            for pid in (*dsh.bridges(), stack_pid(site)):
                seen = Path(f"/proc/{pid}/environ").read_text().split("\0")
                assert [pair for pair in seen if pair.split("=")[0] in planted] == [
                    f"DCAR_HOME={site.dcar_home}"
                ]
                assert Path(f"/proc/{pid}/cwd").resolve() == site.dcar_home
    assert reviewer.requests[0].headers["authorization"] == "Bearer from-the-key-file"
    made = [(site.workspace / name).exists() for name in ("reviewed", "ran", "home")]
    assert made == [True, False, False]


def test_a_stack_that_cannot_start_says_why_in_the_ask(site):
    (site.dcar_home / "config.yaml").write_text("review: {onEror: deny}")
    with site.start() as dsh:
        (question,) = dsh.run([write("no-stack")]).asks
    assert "review.onEror" in question["reason"]
    assert not (site.workspace / "no-stack").exists()


def test_a_stored_url_is_used_and_no_stack_starts(site, service):
    site.install("--redis", service.url)
    with site.start() as dsh:
        dsh.run([write("remote")])
    assert len(service.events(dsh.session_id, "verdict", 1)) == 1
    assert not (site.dcar_home / "embedded").exists()
