"""`/dcar`, and the settings that shape it."""

import json
import re

import pytest

from tests.support.gated_dsh import Service, Site, escalated, write
from tests.support.processes import wait_for
from tests.support.reviewer import Answer, allow, ask, deny, translation


def effective(dsh):
    text = dsh.say("/dcar config")
    return json.loads(text[text.index("\n{\n") :])


def counters(dsh):
    return {name: int(n) for name, n in re.findall(r"（(\w+)）：(\d+)", dsh.say("/dcar stats"))}


def test_status_is_the_bare_command_and_names_each_part(dsh):
    text = dsh.say("/dcar")
    assert text == dsh.say("/dcar status")
    for part in ("已开启", "Redis：可连接", "规则 worker：1 个在线", "LLM worker：1 个在线"):
        assert part in text


def test_off_and_on_switch_the_preset_and_are_recorded(dsh, service):
    assert "workspace-write" in dsh.say("/dcar off")
    assert dsh.preset() == "workspace-write"
    assert "未开启" in dsh.say("/dcar status")
    assert "本未开启" in dsh.say("/dcar off")
    assert "已开启" in dsh.say("/dcar on")
    assert dsh.preset() == "CAutoR"
    dsh.say("/dcar on")
    dsh.say("/permission read-only")
    dsh.say("/permission CAutoR")
    events = service.events(dsh.session_id, "gate", 4)
    assert [event["outcome"] for event in events] == ["off", "on", "off", "on"]


def test_stats_and_history_tell_what_happened(dsh, reviewer):
    assert "还没有" in dsh.say("/dcar history")
    english = deny("Nobody has asked for this\u202e at all")
    reviewer.script(
        Answer("{", stop="length"), allow(), english, translation("无人要求。"), Answer("?")
    )
    dsh.run([write("counted"), escalated("s1"), escalated("s2"), escalated("s3")])
    assert counters(dsh) == {
        "total": 4,
        "programAllowed": 1,
        "llmAllowed": 1,
        "asked": 2,
        "denied": 0,
        "cancelled": 0,
        "failures": 1,
        "llmRequests": 5,
        "translationRequests": 1,
        "tokenLimitRetries": 1,
        "cacheHits": 0,
        "auditErrors": 0,
    }
    history = dsh.say("/dcar history")
    assert re.findall(r"\d\d:\d\d:\d\d  (\S+)", history) == ["规则放行", "模型放行", "询问", "询问"]
    assert "\u202e" not in history
    last = dsh.say("/dcar history 1")
    assert "DCAR_REVIEW_INVALID" in last
    assert "write" not in last


def test_the_audit_file_is_written_and_its_errors_are_counted(dsh, work):
    dsh.say('/dcar config {"audit": {"file": "logs/audit.jsonl"}}')
    dsh.run([write("logged")])
    assert json.loads((work / "logs/audit.jsonl").read_text())["rule"] == "WORKSPACE_WRITE"
    dsh.say('/dcar config {"audit": {"file": "logged/audit.jsonl"}}')
    dsh.run([write("logged2")])
    assert (work / "logged2").exists()
    assert counters(dsh)["auditErrors"] == 1


def test_overrides_cover_six_sections_add_up_and_stay_in_their_session(dsh, service):
    overrides = {
        "enabled": True,
        "rules": {"alwaysReviewTools": ["write"]},
        "shell": {"enabled": False},
        "review": {"onDeny": "deny"},
        "cache": {"ttlMs": 5},
        "audit": {"historyLimit": 7},
    }
    dsh.say(f"/dcar config {json.dumps(overrides, indent=1)}")
    dsh.say('/dcar config {"review": {"retries": 1}}')
    config = effective(dsh)
    assert (config["review"]["onDeny"], config["review"]["retries"]) == ("deny", 1)
    assert (config["shell"]["enabled"], config["cache"]["ttlMs"]) == (False, 5)
    assert config["audit"]["historyLimit"] == 7
    dsh.run([write("overridden")])
    assert len(service.reviewer.requests) == 1
    recorded = service.events(dsh.session_id, "override", 2)
    assert "retries" in json.dumps(recorded[1]["overrides"])
    dsh.open_session()
    assert effective(dsh)["rules"]["alwaysReviewTools"] == []


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('config {"review": {"onEror": "deny"}}', "onError"),
        ('config {"review": {"timeoutMs": 1}}', "review.timeoutMs"),
        ('config {"review": {"temperature": NaN}}', "review.temperature"),
        ('config {"review": null}', "review"),
        ('config {"inheritSubagents": false}', "inheritSubagents"),
        ('config {"providers": {}}', "providers"),
        ("config {review", "JSON"),
        ("config [1]", "JSON"),
        pytest.param("config " + "[" * 5000, "JSON", id="deep"),
        ("history 0", "1 到"),
        ("history ²", "1 到"),
        ("check bash", "用法"),
        ("check bash ls", "JSON"),
        ("statsu\x1b[2J", "statsu\\u001b"),
        ("reset everything", "用法"),
    ],
)
def test_a_bad_line_names_its_fault_and_changes_nothing(dsh, line, named):
    dsh.say('/dcar config {"review": {"retries": 2}}')
    assert named in dsh.refusal(f"/dcar {line}")
    assert '覆盖：{"review": {"retries": 2}}' in dsh.say("/dcar config")


def test_check_asks_the_rules_and_runs_nothing(dsh, service, work):
    inside = dsh.say('/dcar check write {"file_path": "checked", "content": "x"}')
    assert "规则放行" in inside
    assert "WORKSPACE_WRITE" in inside
    secret = dsh.say('/dcar check bash {"command": "cat .env"}')
    assert "交给模型审查" in secret
    assert "PROTECTED_PATH" in secret
    assert not (work / "checked").exists()
    assert (service.reviewer.requests, counters(dsh)["total"]) == ([], 0)


@pytest.mark.parametrize("line", ["clear-cache", 'config {"cache": {"enabled": true}}', "reset"])
def test_the_sessions_cache_is_cleared(dsh, service, line):
    dsh.say('/dcar config {"cache": {"enabled": true}}')
    dsh.run([escalated("cached")])
    pattern = f"dcar:cache:*{dsh.session_id}*"
    assert service.fleet.redis.keys(pattern)
    dsh.say(f"/dcar {line}")
    assert not service.fleet.redis.keys(pattern)


def test_reset_drops_overrides_counters_and_history(dsh):
    dsh.say('/dcar config {"review": {"retries": 2}}')
    dsh.run([write("before-reset")])
    dsh.say("/dcar reset")
    assert effective(dsh)["review"]["retries"] == 0
    assert counters(dsh)["total"] == 0
    assert "还没有" in dsh.say("/dcar history")


def test_replies_and_asks_can_be_in_english(dsh, reviewer):
    lines = ['config {"review": {"language": "en"}}', "status", "stats", "history", "config"]
    lines += ['check read {"file_path": "a"}', "clear-cache", "help", "off", "on"]
    texts = [dsh.say(f"/dcar {line}") for line in lines]
    reviewer.script(ask("Do you want this file?"))
    texts += [dsh.run([escalated("english")]).asks[0]["reason"], dsh.refusal("/dcar nonsense")]
    assert [text for text in texts if re.search("[\u4e00-\u9fff]", text)] == []


def test_the_command_can_be_renamed_restricted_or_removed(dsh, configure):
    configure(config={"commands": {"name": "gate", "allowSessionConfig": False}})
    assert dsh.command("/dcar") is None
    assert "/gate stats" in dsh.say("/gate help")
    assert "allowSessionConfig" in dsh.refusal('/gate config {"rules": {"enabled": false}}')
    assert '"enabled": true' in dsh.say("/gate config")
    configure(config={"commands": {"enabled": False}})
    assert (dsh.command("/dcar"), dsh.command("/gate")) == (None, None)


def test_when_disabled_it_cannot_be_chosen_and_lets_nothing_through(dsh, configure, service, work):
    configure(config={"enabled": False})
    dsh.approval = "rejected"
    run = dsh.run([write("disabled"), escalated("disabled2")])
    assert ["enabled: false" in ask["reason"] for ask in run.asks] == [True, True]
    assert (list(work.glob("disabled*")), service.reviewer.requests) == ([], [])

    dsh.say("/permission read-only")
    assert "enabled: false" in dsh.refusal("/dcar on")
    dsh.say("/permission CAutoR")
    assert dsh.preset() == "read-only"

    # DSH has reported success, so the person believes that there is a gate.
    dsh.say("/permission danger-full-access")
    dsh.say("/permission CAutoR")
    assert dsh.preset() == "workspace-write"


def test_an_invalid_row_makes_calls_ask_and_names_the_field(dsh, configure, work):
    configure(config={"rules": {"protectedPath": []}})
    (question,) = dsh.run([write("invalid")]).asks
    assert "rules.protectedPath" in question["reason"]
    assert "did you mean protectedPaths" in question["reason"]
    assert not (work / "invalid").exists()
    assert "rules.protectedPath" in dsh.say("/dcar status")


def test_the_workers_file_can_disable_the_gate_and_lock_fields(tmp_path):
    central = {"enabled": False, "fleet": {"locked": ["rules"]}}
    with (
        Service(tmp_path, **central) as service,
        Site(tmp_path, service.url).install().start() as dsh,
    ):
        assert "enabled: false" in dsh.refusal("/dcar on")
        dsh.say("/permission CAutoR")
        wait_for(lambda: dsh.preset() == "workspace-write", what="the choice to be undone")

        overrides = {
            "rules": {"trustedTools": ["bash"]},
            "review": {"concurrency": 9, "retries": 1},
        }
        told = dsh.say(f"/dcar config {json.dumps(overrides)}").split("\n")[-1]
        assert "不生效" in told
        assert told.endswith("rules.trustedTools, review.concurrency")
        assert effective(dsh)["rules"]["trustedTools"] == []
        assert service.events(dsh.session_id, "gate") == []
