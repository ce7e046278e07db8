"""No session is left with full access and no gate, whatever happens to the plugin."""

import json
import shutil

import pytest

from tests.support.dsh_rig import Call
from tests.support.gated_dsh import Site, escalated, write
from tests.support.processes import wait_for
from tests.support.reviewer import allow, deny

CATALOG = "ctx.get('permissionPresets').catalog()"
STANDBY = "DCAR 未启用"
DISABLED = {"id": "dcar", "disabled": True}


@pytest.fixture
def own_site(outside_tmp, service):
    """For a test that changes the installation."""
    return Site(outside_tmp, service.url)


def stored_session(site):
    with site.start() as dsh:
        dsh.run([])
    return dsh.session_id


def is_confined_to_the_workspace(dsh, site):
    inside, outside = (place / dsh.session_id for place in (site.workspace, site.directory))
    dsh.run([write(inside), write(outside)])
    return (inside.exists(), outside.exists()) == (True, False)


def test_cautor_is_listed_and_saving_it_as_the_default_leaves_sessions_alone(own_site):
    with own_site.install().start() as dsh:
        catalog = dsh.evaluate(CATALOG)
        assert "CAutoR" in [option["value"] for option in catalog["defaultOptions"]]
        assert (catalog["defaultPreset"], dsh.preset()) == ("workspace-write", "workspace-write")
        dsh.evaluate("""ctx.get('configEditor').edit(
            ctx.get('configEditor').entries().find((entry) => entry.options.id === 'permission'),
            (config) => ({...config, defaultPreset: 'CAutoR'}))""")
        assert dsh.preset() == "workspace-write"
        dsh.open_session()
        assert dsh.preset() == "CAutoR"
    assert "New sessions are gated" in own_site.dcar("install", "dsh", "--profile", "sdk").stdout
    own_site.dcar("uninstall", "dsh", "--profile", "sdk")
    assert "CAutoR" not in (own_site.profile / "cordis.patch.yml").read_text()


def test_disabling_the_plugin_confines_loaded_and_new_sessions(dsh, configure, site, work):
    configure(disabled=True)
    wait_for(lambda: dsh.preset() == "workspace-write", what="the fallback")
    assert is_confined_to_the_workspace(dsh, site)
    wait_for(lambda: not dsh.bridges(), what="the bridge to end")

    dsh.open_session()
    (option,) = [o for o in dsh.evaluate(CATALOG)["options"] if o["value"] == dsh.preset()]
    assert "DCAR 未启用" in option["name"]
    assert dsh.evaluate("ctx.get('approval').overrideOf(agent.session)") == "never"
    dsh.run([write("read-only")])
    assert not (work / "read-only").exists()

    dsh.say("/permission CAutoR")
    for result in dsh.run([write("chosen"), Call("glob", {"pattern": "*"})]).results:
        assert "DCAR_REVIEW_FAILED: DCAR 未启用" in result.text
    assert not (work / "chosen").exists()


def test_only_an_untouched_session_recovers_when_the_plugin_returns(dsh, configure, reviewer):
    configure(disabled=True)
    wait_for(lambda: dsh.preset() == "workspace-write", what="the fallback")
    sessions = {"fallen back": dsh.session_id}
    dsh.open_session()
    dsh.run([])
    sessions["used"] = dsh.session_id
    dsh.open_session()
    assert dsh.preset() == STANDBY

    configure(disabled=None)
    assert dsh.preset() == "CAutoR"
    dsh.run([escalated("recovered")])
    assert len(reviewer.requests) == 1
    presets = {}
    for name, dsh.session_id in sessions.items():
        presets[name] = dsh.preset()
    assert presets == {"fallen back": "workspace-write", "used": STANDBY}


def test_a_reload_moves_no_session_and_the_fallback_is_the_configured_one(dsh, configure):
    configure(config={"lifecycle": {"fallbackPreset": "read-only"}})
    dsh.run([write("reloaded")])
    assert dsh.preset() == "CAutoR"
    dsh.say("/dcar off")
    assert dsh.preset() == "read-only"


@pytest.mark.parametrize("name", ["danger-full-access", "CAutoR", "missing", "my-full-access"])
def test_a_fallback_that_is_not_confined_is_refused(dsh, configure, work, name):
    mine = {"sandbox": "danger-full-access", "approval": "never"}
    presets = "ctx.get('permissionPresets').presets"
    dsh.evaluate(f"void ({presets}['my-full-access'] = {json.dumps(mine)})")
    configure(config={"lifecycle": {"fallbackPreset": name}})
    (question,) = dsh.run([write("bad-fallback")]).asks
    assert "fallbackPreset" in question["reason"]
    dsh.say("/dcar off")
    assert dsh.preset() == STANDBY


def test_sessions_stored_while_the_plugin_is_away_are_handled_on_resume(site, service, work):
    old = stored_session(site)
    config = {"lifecycle": {"fallbackPreset": "read-only"}}
    with site.start(DISABLED, config=config) as away:
        untouched = away.session_id
        assert away.preset() == STANDBY
        away.open_session(resume=old)
        assert away.preset() == "read-only"
    with site.start(resume=untouched) as back:
        assert back.preset() == "CAutoR"


def test_a_plugin_that_fails_to_load_is_as_safe_as_a_disabled_one(own_site):
    old = stored_session(own_site.install("--default"))
    (own_site.profile / "dcar/gate/judge.js").write_text("not JavaScript")
    with own_site.start() as dsh:
        assert dsh.preset() == STANDBY
        dsh.open_session(resume=old)
        assert is_confined_to_the_workspace(dsh, own_site)

    shutil.rmtree(own_site.profile / "dcar")
    with pytest.raises(Exception, match="dcarGuard"):
        own_site.start()


def test_uninstalling_leaves_the_guard_for_old_sessions_and_purging_removes_it(own_site):
    old = stored_session(own_site.install("--default"))
    own_site.dcar("uninstall", "dsh", "--profile", "sdk")
    with own_site.start() as dsh:
        assert (dsh.preset(), dsh.command("/dcar")) == ("workspace-write", None)
        assert dsh.command("/permission CAutoR")["kind"] == "error"
        dsh.open_session(resume=old)
        assert is_confined_to_the_workspace(dsh, own_site)
    own_site.dcar("uninstall", "dsh", "--profile", "sdk", "--purge")
    with own_site.start() as dsh:
        assert dsh.evaluate("ctx.get('dcarGuard') === undefined")


def test_the_confined_preset_leaves_the_sandbox_only_for_an_approved_call(own_site, reviewer):
    def widened(name):
        wider = {"sandbox_permissions": "danger-full-access", "justification": "it is outside"}
        return Call("write", write(own_site.directory / name).arguments | wider)

    reviewer.script(allow(), allow(), deny())
    with own_site.install("--default", "--confined").start(approval="rejected") as dsh:
        assert dsh.preset() == "CAutoR"
        run = dsh.run(
            [write(own_site.directory / "out-plain"), widened("out-ok"), widened("out-no")]
        )
        assert [path.name for path in own_site.directory.glob("out-*")] == ["out-ok"]
        assert ["DCAR" in ask["reason"] for ask in run.asks] == [True]

        dsh.say("/dcar off")
        (question,) = dsh.run([widened("out-off")]).asks
        assert question["reason"].startswith("escalate sandbox")
        assert len(reviewer.requests) == 3

        dsh.say("/dcar on")
        reviewer.script(lambda _: dsh.say("/permission read-only") and allow())
        run = dsh.run([widened("out-left")])
        assert not (own_site.directory / "out-left").exists()
        assert run.asks[0]["reason"].startswith("escalate sandbox")


def test_a_config_written_for_the_original_plugin_loads_unchanged(own_site, reviewer):
    original = {"id": "dcar", "name": "@lytharalab/dsh-cons-auto-review"}
    row = original | {"config": {"rules": {"alwaysReviewTools": ["write"]}}}
    own_site.profile.mkdir(parents=True)
    (own_site.profile / "cordis.patch.yml").write_text(json.dumps([{"insert": [row]}]))
    with own_site.install("--default").start() as dsh:
        dsh.run([write("taken-over")])
    assert len(reviewer.requests) == 1
    with own_site.start(original | {"config": {"review": {"retries": 4}}}) as dsh:
        assert '"retries": 4' in dsh.say("/dcar config")
