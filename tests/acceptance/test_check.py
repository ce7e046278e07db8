import json

import pytest

from tests.support.processes import ROOT, json_lines, run_dcar

RECOMMENDED = ROOT / "examples/recommended.json"


def bash(command, **fields):
    return json.dumps({"tool": "bash", "arguments": {"command": command}, **fields}) + "\n"


def test_the_table_points_at_the_word_that_caused_an_escalation(outside_tmp):
    calls = bash("cd src && ls", id="a") + bash("grep .env a | cat .env", id="b")
    done = run_dcar(
        "check", "--config", RECOMMENDED, stdin=calls + bash("ls \x1b[2J"), cwd=outside_tmp
    )
    assert done.returncode == 0
    rows = [line.split()[:4] for line in done.stdout.splitlines()]
    assert ["a", "allow", "rules", "READ_COMMAND"] in rows
    assert "grep .env a | cat ».env«  A path matches rules.protectedPaths." in done.stdout
    assert "»\\u001b«" in done.stdout and "\x1b" not in done.stdout
    assert "3 calls: 1 allow, 2 escalate. Rules settled 33.3%" in done.stderr


def test_json_has_a_line_for_each_call_and_nothing_is_run(outside_tmp, dcar_home):
    extended = {"shell": {"grammar": "extended"}}
    calls = [bash("touch a"), bash("ls | wc"), bash("ls | wc", config=extended), "{broken\n"]
    calls += [bash("ls", config={"shel": {}}), bash("ls \ud800"), bash("touch ../a")]
    calls.append('{"tool": "todo_write", "arguments": ' + "[" * 200 + "]" * 200 + "}\n")
    done = run_dcar("check", "-", "--json", "--workspace", outside_tmp, stdin="".join(calls))
    results = json_lines(done.stdout)
    assert [result.get("rule") for result in results] == [
        *("WORKSPACE_WRITE", "SHELL_SYNTAX", "READ_COMMAND", None),
        *("NOT_JUDGED", "INVALID_ARGUMENTS", "OUTSIDE_WORKSPACE", "NOT_JUDGED"),
    ]
    assert (results[1]["decision"], results[1]["word"], results[1]["offset"]) == (
        "escalate",
        "|",
        3,
    )
    assert "did you mean shell" in results[4]["reason"]
    assert done.returncode == 1 and "line 4" in done.stderr
    assert [*outside_tmp.iterdir(), *dcar_home.iterdir()] == []


def test_the_config_file_is_guarded_and_its_locks_hold(outside_tmp):
    (outside_tmp / "gate.yaml").write_text("fleet: {locked: [shell.grammar]}")
    calls = bash("touch gate.yaml") + bash("ls | wc", config={"shell": {"grammar": "extended"}})
    done = run_dcar("check", "--json", "--config", "gate.yaml", stdin=calls, cwd=outside_tmp)
    assert [result["rule"] for result in json_lines(done.stdout)] == ["GATE_PATH", "SHELL_SYNTAX"]


def test_the_recommended_config_passes_only_tools_that_stay_in_the_session(outside_tmp):
    tools = ("job_output", "todo_write", "subagent", "subagent_fork", "send_message", "workflow")
    calls = "".join(json.dumps({"tool": tool, "arguments": {}}) + "\n" for tool in tools)
    done = run_dcar("check", "--json", "--config", RECOMMENDED, stdin=calls, cwd=outside_tmp)
    decisions = [result["decision"] for result in json_lines(done.stdout)]
    assert decisions == ["allow"] * 2 + ["escalate"] * 4


def test_json_output_cannot_steer_a_terminal(outside_tmp):
    name = "删\x7f\x9b2J\u202e\U000e0041"
    done = run_dcar("check", "--json", stdin=bash("ls", id=name), cwd=outside_tmp)
    assert json.loads(done.stdout)["id"] == name
    assert '"删\\u007f\\u009b2J\\u202e\\udb40\\udc41"' in done.stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ((bash("ls") * 2).replace("\n", "\r"), "lines end with CR alone"),
        (json.dumps([json.loads(bash("ls"))]), "one whole JSON object"),
        (json.dumps([json.loads(bash("ls"))], indent=2), "one whole JSON object"),
        (json.dumps(json.loads(bash("ls")), indent=2), "one whole JSON object"),
    ],
)
def test_a_file_that_is_not_json_lines_names_the_cause(outside_tmp, text, cause):
    (outside_tmp / "calls.json").write_bytes(text.encode())
    done = run_dcar("check", "calls.json", cwd=outside_tmp)
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[0]
