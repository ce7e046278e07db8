"""What the gate costs inside the real DSH, beside no gate and DSH's own Auto review.

    python -m benchmarks.dsh_gate [--calls 1000]

The agent and both reviewers are scripted, and answer at once unless --review-ms is given.
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from rich.console import Console
from rich.table import Table

from tests.support.dsh_rig import Call, Reply, bash
from tests.support.gated_dsh import Service, Site, write
from tests.support.reviewer import allow

AUTO_REVIEW = {"insert": [{"id": "auto", "name": "@deepseek-ai/dsh-experimental-auto-review"}]}
PRESETS = {"no gate": "danger-full-access", "DCAR": "CAutoR", "Auto review": "auto"}
#: DSH's log has whole milliseconds only. This times each call from its log entry to its result.
STOPWATCH = """void (() => {
  const started = new Map();
  globalThis.laps = [];
  ctx.on('session/event', (_, { type, data }) => {
    if (type === 'tool/call') started.set(data.callId, performance.now());
  });
  ctx.on('tools/result', (exec) => void laps.push(performance.now() - started.get(exec.callId)));
})()"""
WINDOW = 50
BATCH = 10


def scripted_session(name):
    """Forty calls as in a small coding task: most touch files, some run commands."""
    steps = []
    for number in range(5):
        path = f"{name}/module{number}.txt"
        steps += [
            write(path, "first draft\n"),
            Call("glob", {"pattern": "*.txt", "path": name}),
            Call("read", {"file_path": path}),
            Call("edit", {"file_path": path, "old_string": "first", "new_string": "second"}),
            Call("grep", {"pattern": "draft", "path": name}),
            bash(f"ls {name}"),
            bash(f"sort '{path}' | uniq -c"),
            bash(f"test -s '{path}' && echo checked"),
        ]
    return steps


def play(dsh, steps):
    run = dsh.run(steps, timeout=600)
    failed = [result.text for result in run.results if result.is_error]
    assert not failed, failed[0]
    return run


def read_files(dsh, first, count):
    """Ms for each of `count` reads. They are separate files, so DSH sees no repetition."""
    dsh.evaluate("void (laps.length = 0)")
    play(dsh, [Call("read", {"file_path": f"f{n}.txt"}) for n in range(first, first + count)])
    return dsh.evaluate("laps")


def fast_path(gates, calls):
    """The gates take turns, so that all meet the same machine."""
    windows = {"1": 0, str(calls - WINDOW + 1): calls - WINDOW}
    table = Table("rule-approved read", "no gate, ms", "DCAR, ms", "DCAR adds, ms")
    pair = {name: gates[name] for name in ("no gate", "DCAR")}
    made = 0
    for label, start in windows.items():
        for dsh in pair.values():  # many calls in each reply fill the session quickly
            numbers = [range(at, min(at + 50, start)) for at in range(made, start, 50)]
            play(dsh, [[Call("read", {"file_path": f"f{n}.txt"}) for n in ns] for ns in numbers])
        laps = {name: [] for name in pair}
        for first in range(start, start + WINDOW, BATCH):
            for name, dsh in pair.items():
                laps[name] += read_files(dsh, first, BATCH)
        made = start + WINDOW
        plain, gated = (median(laps[name]) for name in pair)
        table.add_row(
            f"calls {label} to {made}", *(f"{x:.2f}" for x in (plain, gated, gated - plain))
        )
    return table


def whole_session(gates, reviewer):
    table = Table("gate", "tool calls", "review requests", "wall time, s")
    for number, (name, dsh) in enumerate(gates.items()):
        before, started = len(reviewer.requests), time.perf_counter()
        run = play(dsh, scripted_session(f"task{number}"))
        seconds = time.perf_counter() - started
        reviews = len(reviewer.requests) - before + sum(r.kind == "side" for r in run.requests)
        table.add_row(name, str(len(run.results)), str(reviews), f"{seconds:.2f}")
    return table


def open_sessions(gates):
    for name, dsh in gates.items():
        dsh.open_session()
        dsh.say(f"/permission {PRESETS[name]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=1000, help="the length of the long session")
    parser.add_argument("--review-ms", type=int, default=0, help="how long each review takes")
    options = parser.parse_args()
    calls, delay = max(options.calls, 2 * WINDOW), options.review_ms / 1000

    def auto_review(_):
        time.sleep(delay)
        return Reply(json.dumps({"risk": "low", "decision": "allow"}))

    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dcar-bench-")))
        service = stack.enter_context(Service(directory))
        service.reviewer.default = allow(delay=delay)
        gates = {}
        for number, name in enumerate(PRESETS):
            site = Site(directory / str(number), service.url)
            for n in range(calls):
                (site.workspace / f"f{n}.txt").write_text(f"file {n}\n")
            if name == "DCAR":
                site.install()
            rows = [AUTO_REVIEW] if name == "Auto review" else []
            gates[name] = stack.enter_context(site.start(*rows, side=auto_review))
            gates[name].evaluate(STOPWATCH)

        open_sessions(gates)
        for number, dsh in enumerate(gates.values()):
            play(dsh, scripted_session(f"warm{number}")[:8])
            read_files(dsh, 0, 0 if delay else 3 * BATCH)
        open_sessions(gates)
        Console().print(whole_session(gates, service.reviewer))
        open_sessions(gates)
        Console().print(fast_path(gates, calls))


if __name__ == "__main__":
    main()
