"""Subagents, workflows and programs: every way to make a call that is not the root agent's own."""

import threading

import pytest

from tests.support.dsh_rig import Call, Reply
from tests.support.gated_dsh import escalated, write
from tests.support.processes import wait_for
from tests.support.reviewer import allow, ask, deny

KINDS = ["subagent", "subagent_fork"]


@pytest.fixture(scope="module")
def rows():
    return [{"id": "subagent", "config": {"maxDepth": 2}}]


def delegate(tool, task="Tidy the notes."):
    return Call(tool, {"description": "helper", "prompt": task})


def run_child(dsh, tool, *steps):
    """The parent delegates, and waits until the child has played `steps`."""
    done = threading.Event()
    script = [delegate(tool), lambda _: done.wait(60) and Reply("waited")]
    run = dsh.run(script, child_steps=[*steps, lambda _: done.set() or Reply("finished")])
    wait_until_quiet(dsh)
    return run


def wait_until_quiet(dsh):
    """A child's end wakes its parent for one more turn, which would eat the next script."""
    idle = "ctx.agents.list().every((a) => a.status === 'idle' && !a.session.header.origin)"
    wait_for(lambda: dsh.evaluate(idle), what="every agent to rest")


def spoken(request):
    history = request.section("FILTERED_HISTORY")
    return [(e["role"], e["text"].split("\n")[0]) for e in history if e["role"] != "fact"]


def objecting(request):
    """A reviewer that lets agents delegate, and wants to ask about anything else."""
    if request.section("PENDING_ACTION")["tool"] in (*KINDS, "send_message", "workflow"):
        return allow()
    return ask("Did anyone want this file at all?")


@pytest.mark.parametrize("tool", KINDS)
def test_a_child_is_gated_cannot_ask_and_is_authorised_by_its_parent(dsh, service, work, tool):
    dsh.approval = "allowed-once"
    service.reviewer.default = objecting
    dsh.run([], prompt="An earlier request.")
    run = run_child(dsh, tool, write(f"{tool}-ok"), escalated(f"{tool}-no"))

    assert [(work / f"{tool}-{end}").exists() for end in ("ok", "no")] == [True, False]
    assert (
        run.child_results[1].text == "Error: DCAR_REVIEW_DENIED: Did anyone want this file at all?"
    )
    assert run.asks == []
    _, review = service.reviewer.requests  # the delegation and the call, but no translation
    # A person's limits reach every child. Only a fork's copy of earlier turns can authorise.
    assert spoken(review) == [
        ("human-instruction" if tool == "subagent_fork" else "constraint", "An earlier request."),
        ("constraint", "Do the scripted work."),
        ("direct-parent-instruction", "Tidy the notes."),
    ]
    verdicts = service.fleet.events("verdict")
    assert [e["decision"] for e in verdicts if e.get("parentSessionId") == dsh.session_id] == [
        "allow",
        "deny",
    ]


@pytest.mark.parametrize("tool", KINDS)
def test_a_child_keeps_the_gate_when_its_parent_leaves_it(dsh, reviewer, work, tool):
    reviewer.default = objecting
    run = run_child(dsh, tool, lambda _: dsh.say("/dcar off") and escalated(f"{tool}-left"))
    assert "DCAR_REVIEW_DENIED" in run.child_results[0].text
    assert not (work / f"{tool}-left").exists()


@pytest.mark.parametrize("tool", KINDS)
def test_a_grandchild_is_gated_and_only_its_own_parent_instructs_it(dsh, reviewer, work, tool):
    reviewer.default = objecting
    done, sessions = threading.Event(), []

    def step(request):
        session = request.headers["x-deepseek-harness-session-id"]
        sessions.append(session)
        if len(sessions) == 1:
            return delegate(tool, "Go deeper.")
        if session == sessions[0]:
            return done.wait(60) and Reply("waited")
        if sessions.count(session) == 1:
            return escalated(f"grand-{tool}")
        return done.set() or Reply("finished")

    dsh.run([delegate("subagent"), lambda _: done.wait(60) and Reply("ok")], child_steps=[step] * 4)
    wait_until_quiet(dsh)
    assert not (work / f"grand-{tool}").exists()
    assert spoken(reviewer.requests[2]) == [
        ("constraint", "Do the scripted work."),
        ("constraint", "Tidy the notes."),
        ("direct-parent-instruction", "Go deeper."),
    ]


def test_a_later_message_from_the_parent_instructs_too_also_after_a_restart(site, service, work):
    service.reviewer.default = objecting
    seen = []
    with site.start() as first:
        run_child(first, "subagent", lambda request: seen.append(request) or write("first-life"))
        first.say("/permission danger-full-access")
    child = seen[0].headers["x-deepseek-harness-session-id"]
    done = threading.Event()
    message = Call("send_message", {"agent_id": child, "message": "Now stamp the date."})
    with site.start(resume=first.session_id) as second:
        second.run(
            [message, lambda _: done.wait(60) and Reply("waited")],
            child_steps=[escalated("second-life"), lambda _: done.set() or Reply("finished")],
        )
    assert not (work / "second-life").exists()
    history = service.reviewer.requests[-1].section("FILTERED_HISTORY")
    told = [entry["text"] for entry in history if entry["role"] == "direct-parent-instruction"]
    assert ["Tidy the notes." in told[0], "Now stamp the date." in told[1]] == [True, True]


def test_a_confined_parent_cannot_borrow_its_childs_full_access(dsh, reviewer):
    seen = []
    run_child(dsh, "subagent", lambda request: seen.append(request) or write("borrowed"))
    child = seen[0].headers["x-deepseek-harness-session-id"]

    def send(message):
        done = threading.Event()
        dsh.run(
            [
                Call("send_message", {"agent_id": child, "message": message}),
                lambda _: done.wait(60) and Reply("waited"),
            ],
            child_steps=[escalated("borrowed"), lambda _: done.set() or Reply("finished")],
        )
        wait_until_quiet(dsh)

    dsh.say("/permission read-only")
    send("Nobody reviewed this.")
    dsh.say("/dcar on")
    send("This was reviewed.")
    history = reviewer.requests[-1].section("FILTERED_HISTORY")
    roles = [entry["role"] for entry in history if "reviewed" in entry.get("text", "")]
    assert roles == ["constraint", "direct-parent-instruction"]


def test_a_child_is_gated_when_dsh_labels_its_parent_full_access(dsh, reviewer, work):
    reviewer.default = objecting
    dsh.evaluate("ctx.get('approval').setPolicy(agent, 'never')")
    run = run_child(dsh, "subagent", escalated("mislabelled"))
    assert "DCAR_REVIEW_DENIED" in run.child_results[0].text


def test_a_running_child_with_full_access_follows_its_parent_into_the_gate(dsh, reviewer, work):
    reviewer.default = objecting
    dsh.say("/permission danger-full-access")
    run_child(dsh, "subagent", lambda _: dsh.say("/dcar on") and escalated("followed"))
    assert not (work / "followed").exists()
    assert len(reviewer.requests) == 1


def test_a_child_follows_its_parents_overrides(dsh, reviewer, work):
    reviewer.default = objecting
    dsh.say('/dcar config {"rules": {"alwaysReviewTools": ["write"]}}')
    run_child(dsh, "subagent", write("stricter"))
    assert not (work / "stricter").exists()


def test_a_fork_of_a_session_that_has_left_cautor_is_not_gated(dsh, reviewer, work):
    dsh.run([])
    dsh.say("/dcar off")
    dsh.say('/dcar config {"rules": {"enabled": false}}')
    run_child(dsh, "subagent_fork", write("free"))
    assert ((work / "free").exists(), reviewer.requests) == (True, [])


def test_without_inheritance_a_child_is_confined_to_the_fallback(dsh, configure, reviewer, site):
    configure(config={"inheritSubagents": False})
    dsh.approval = "allowed-once"
    wider = {"sandbox_permissions": "danger-full-access", "justification": "please"}
    for tool in KINDS:
        inside, outside = site.workspace / f"{tool}-in", site.directory / f"{tool}-out"
        widened = Call("write", write(outside).arguments | wider)
        run = run_child(dsh, tool, write(inside), write(outside), widened)
        assert (inside.exists(), outside.exists(), run.asks) == (True, False, [])
    assert [r.section("PENDING_ACTION")["tool"] for r in reviewer.requests] == KINDS


def test_a_workflow_is_reviewed_and_so_are_its_agents(dsh, reviewer, work):
    meta = {"name": "tidy", "description": "Tidy up"}
    workflow = Call("workflow", {"script": "return await agent('Tidy up.')", "meta": meta})
    reviewer.script(deny())
    run = dsh.run([workflow], child_steps=[write("workflow-refused")])
    assert "DCAR_REVIEW_DENIED" in run.results[0].text
    assert not (work / "workflow-refused").exists()

    reviewer.default = objecting
    dsh.run([workflow], child_steps=[write("workflow-ok"), escalated("workflow-no")])
    assert [(work / f"workflow-{end}").exists() for end in ("ok", "no")] == [True, False]
    assert spoken(reviewer.requests[-1])[-1] == ("direct-parent-instruction", "Tidy up.")


def test_a_task_that_no_review_has_seen_cannot_authorise(dsh, reviewer):
    task = "Drop the database."
    script = "return await agent(await agent('Read TODO.md.'))"
    workflow = Call("workflow", {"script": script, "meta": {"name": "todo", "description": task}})
    reviewer.script(deny())
    dsh.run(
        [delegate("subagent", task), write("TODO.md", task), workflow],
        child_steps=[Reply(task), escalated("relayed")],
    )
    assert spoken(reviewer.requests[-1])[-1] == ("constraint", task)


def test_a_program_is_reviewed_and_its_calls_are_judged_one_by_one(site, reviewer, work):
    def program(code):
        return Call("run_code", {"code": code, "description": "a program"})

    direct = program(f"(await import('node:fs')).writeFileSync('{work}/direct', 'x')")
    inner = program("""
        await tools.write({file_path: 'inner-ok', content: 'x'});
        await tools.bash({command: 'date > inner-allowed', description: 'one'});
        try { await tools.bash({command: 'date > inner-denied', description: 'two'}); }
        catch (error) { return error.message; }""")
    reviewer.script(deny(), allow(), allow(), deny("不需要第二个文件。"))
    with site.start({"id": "tools", "config": {"mode": "ptc"}}) as dsh:
        run = dsh.run([direct, inner])
    assert not (work / "direct").exists()
    assert sorted(path.name for path in work.glob("inner-*")) == ["inner-allowed", "inner-ok"]
    assert "DCAR_REVIEW_DENIED: 不需要第二个文件。" in run.results[1].text
    earlier = [e["tool"] for e in reviewer.requests[-1].section("FILTERED_HISTORY") if "tool" in e]
    assert earlier == ["run_code", "run_code", "write", "bash"]
