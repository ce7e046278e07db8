import json

import pytest
from ruamel.yaml import YAML

from tests.support.audit_events import save
from tests.support.reviewer import Answer, ScriptedReviewer, allow, deny

COUNTS = ("total", "replayed", "newlyAllowed", "newlyEscalated", "notReplayable")


@pytest.fixture
def replay(dcar, day, config_file):
    def run(*options, source=day.stream, **sections):
        return dcar("replay", *source, "--config", config_file(**sections), *options)

    return run


@pytest.fixture
def reviewer():
    with ScriptedReviewer() as scripted:
        yield scripted


def trusting(day, *commands):
    new = [{"executable": words[0], "args": words[1:]} for words in map(str.split, commands)]
    return {"trustedCommands": day.config["shell"]["trustedCommands"] + new}


def counts(report):
    return [report[name] for name in COUNTS]


def examples(groups):
    return {each["callId"]: each["inexact"] for group in groups for each in group["examples"]}


def without(day, tmp_path, *names):
    events = [{k: v for k, v in event.items() if k not in names} for event in day.events]
    return [save(tmp_path / "less.jsonl", events)]


def test_the_recorded_config_changes_nothing(replay):
    report = replay("--json", "--fail-on", "newly-allowed", "--fail-on", "newly-escalated").json
    assert counts(report) == [15, 15, 0, 0, 0]
    assert (report["assumedFacts"], report["masked"]) == (0, 2)


def test_newly_allowed_calls_come_first_and_fail_the_check(replay, day):
    change = {"shell": trusting(day, "npm test", "git push"), "rules": {"writeTools": []}}
    report = replay("--json", "--host", "alpha", "--tool", "bash", "--tool", "write", **change).json
    assert (report["newlyAllowed"], report["modelRequestsSaved"]) == (3, 3)
    assert report["modelRequestsAdded"] == report["newlyEscalated"]
    done = replay("--fail-on", "newly-allowed", **change)
    assert done.code == 1
    parts = [
        "Newly allowed: 4",
        "1  git push  (UNKNOWN_COMMAND -> TRUSTED_COMMAND)  at the time: 1 asked",
        "3  npm test  (UNKNOWN_COMMAND -> TRUSTED_COMMAND)",
        "Newly escalated",
        "1  write  (WORKSPACE_WRITE -> UNKNOWN_TOOL)",
        "Model requests: 5 saved",
    ]
    places = [done.out.index(part) for part in parts]
    assert places == sorted(places)


def test_a_stricter_config_passes_the_newly_allowed_check(replay):
    stricter = {"rules": {"enabled": False}}
    report = replay("--json", "--fail-on", "newly-allowed", **stricter).json
    assert counts(report) == [15, 15, 0, 5, 0]
    assert replay("--fail-on", "newly-escalated", **stricter).code == 1


def test_a_masked_call_is_never_passed_off_as_exact(replay):
    report = replay("--json", rules={"harmlessTools": []}).json
    assert examples(report["newlyEscalatedGroups"]) == {"secret": ["masked"]}
    assert "Newly escalated: 1 (1 of them not exact)" in replay(rules={"harmlessTools": []}).out


def test_recorded_facts_decide_and_not_this_disk(replay, day):
    link = day.workspace / "innocent.txt"
    link.unlink()
    try:
        assert replay("--json", "--tool", "read").json["newlyAllowed"] == 0
        report = replay("--json", "--tool", "read", rules={"protectedPaths": []}).json
    finally:
        link.symlink_to(".env")
    assert examples(report["newlyAllowedGroups"]) == {"link": []}


def test_a_fact_that_was_not_recorded_is_assumed_and_counted_apart(replay):
    report = replay("--json", shell={"grammar": "extended"}).json
    assert examples(report["newlyAllowedGroups"]) == {
        "pipe": ["assumedFacts"],
        "quoted": ["assumedFacts", "masked"],
    }
    assert report["newlyAllowedInexact"] == 2 <= report["assumedFacts"]


def test_overrides_hide_a_change_unless_locked_or_ignored(replay, day):
    beta = ("--json", "--host", "beta")
    kept = replay(*beta, shell={"trustedCommands": []}).json
    assert (kept["newlyEscalated"], kept["hiddenByOverrides"]) == (0, 1)
    for report in (
        replay(*beta, fleet={"locked": ["shell"]}).json,
        replay(*beta, "--ignore-overrides").json,
    ):
        assert examples(report["newlyEscalatedGroups"]) == {"override": []}
        assert report["hiddenByOverrides"] == 0


def test_without_arguments_it_says_how_many_and_how_to_record_them(replay, day, tmp_path):
    source = without(day, tmp_path, "arguments", "place", "facts", "overrides")
    done = replay("--json", source=source)
    assert counts(done.json) == [15, 0, 0, 0, 15]
    assert "15 calls cannot be replayed" in done.err
    assert "audit.includeArguments: true" in done.err
    gate = replay("--fail-on", "newly-allowed", source=source)
    assert (gate.code, "checked nothing" in gate.err) == (2, True)


def test_replay_runs_nothing_and_writes_nothing(replay, day, reviewer):
    def state():
        keys = {key: day.redis.dump(key) for key in day.redis.keys("dcar:audit*")}
        return keys, sorted(day.workspace.iterdir())

    before = state()
    rules = {"trustedTools": ["write"]}
    assert replay("--review", rules=rules, **reviewer.config()).code == 0
    assert reviewer.requests
    assert state() == before


def test_review_shows_the_model_what_the_first_one_saw(replay, day, reviewer):
    done = replay("--review", "--host", "beta", **reviewer.config())
    assert "Reviewing 4 calls takes 4 model requests (at most 12 with retries)" in done.err
    assert len(reviewer.requests) == 4
    assert {each.input for each in reviewer.requests} <= {each.input for each in day.reviewed}


def test_review_compares_with_recorded_verdicts_and_answers(replay, reviewer):
    def model(request):
        command = request.section("PENDING_ACTION")["arguments"].get("command", "")
        if command.startswith("echo"):
            return Answer(status=500)
        return allow() if command.startswith(("rm", "npm")) else deny("No, in English.")

    reviewer.default = model
    review = replay("--review", "--json", **reviewer.config(model="other")).json["review"]
    assert len(reviewer.requests) == review["modelRequests"] == 10  # nothing is translated
    assert review["models"] == {"scripted/other": 9}
    assert review["failures"] == {"DCAR_REVIEW_ERROR": 1}
    assert [review[name] for name in ("agreed", "changed", "noRecordedVerdict")] == [5, 3, 1]
    assert examples(review["newlyAllowedGroups"]) == {"remove": []}
    assert examples(review["newlyStoppedGroups"]) == {"pipe": []}
    assert review["people"] == {
        "approved": 1,
        "approvedAndAllowed": 0,
        "approvedButDenied": 1,
        "refused": 2,
        "refusedButAllowed": 1,
    }
    done = replay("--review", "--fail-on", "newly-allowed", **reviewer.config())
    assert (done.code, "People refused 2: the model allows 1" in done.out) == (1, True)


def test_review_can_be_counted_without_being_paid_for(replay, reviewer):
    done = replay("--review", "--max-reviews", 0, **reviewer.config())
    assert "leaves out 10 more" in done.err
    assert reviewer.requests == []


def test_review_needs_context_and_a_model(replay, day, tmp_path, reviewer):
    source = without(day, tmp_path, "context")
    done = replay("--review", "--json", source=source, **reviewer.config())
    assert done.json["review"]["withoutContext"] == 10
    assert "audit.includeContext" in done.err
    assert reviewer.requests == []
    done = replay("--review", review={"provider": "deepseek-official", "model": "deepseek-flash"})
    assert (done.code, "DEEPSEEK_API_KEY" in done.err) == (2, True)


def test_a_suggestion_is_a_config_that_saves_what_it_says(dcar, day, replay):
    done = dcar("audit", "suggest", *day.stream)
    assert "allowed 3 times; saves 3 model requests" in done.out
    snippet = YAML(typ="safe").load(done.out)
    assert snippet == {"shell": {"trustedCommands": [{"executable": "npm", "args": ["test"]}]}}
    assert replay("--json", **snippet).json["modelRequestsSaved"] == 3
    once = dcar("audit", "suggest", "--min-calls", 1, "--json", *day.stream).json
    assert json.dumps(once["trustedCommands"]) == json.dumps(snippet["shell"]["trustedCommands"])
