"""Export, stats and replay of a long audit stream, beside a bare XRANGE loop.

Real workers record a few calls, and copies of their events fill the stream, each with its own
ids and paths. A million of them take about 1.6 GB in Redis.
"""

import argparse
import json
import os
import subprocess
import sys
import time

from benchmarks.pipeline_rig import deployment, print_table, print_target, scratch
from dcar_client import Client
from tests.support.processes import DCAR
from tests.support.reviewer import ScriptedReviewer

_EDIT = {"old_string": "return total\n" * 3, "new_string": "return total + 1\n" * 3}
CALLS = [
    ("read", {"file_path": "src/NUMBER.py"}),
    ("edit", {"file_path": "src/NUMBER.py", **_EDIT}),
    ("todo_write", {"todos": ["NUMBER"]}),
    ("bash", {"command": "wc -l src/NUMBER.py"}),
    ("bash", {"command": "npm test"}),
    ("bash", {"command": "git commit -m NUMBER"}),
    ("bash", {"command": "cd src && python NUMBER.py 2>&1 | tail -5"}),
]
_FILL = """
for number = tonumber(ARGV[1]), tonumber(ARGV[2]) - 1 do
  local event = string.gsub(ARGV[3 + number % (#ARGV - 2)], 'NUMBER', number)
  redis.call('XADD', KEYS[1], '*', 'm', event)
end
"""
_BARE_LOOP = """
import sys, redis
server, first = redis.Redis.from_url(sys.argv[1], protocol=2), b"-"
while batch := server.xrange("dcar:audit", first, count=1000):
    first = b"(" + batch[-1][0]
"""


def record(fleet, workspace):
    """The calls' events, as templates. The workers are gone afterwards, so nothing is trimmed."""
    workers = fleet.start("rules", "llm")
    with Client(fleet.url, timeout=60) as client:
        for tool, arguments in CALLS:
            client.decide(tool, arguments, workspace=workspace)
    for worker in workers:
        worker.kill()
        worker.wait()
    ids = {"eventId": "e" * 26 + "NUMBER", "requestId": "r" * 26 + "NUMBER"}
    events = [json.dumps(event | ids, separators=(",", ":")) for event in fleet.events()]
    fleet.redis.delete("dcar:audit")
    return events


def fill(redis, templates, total):
    for start in range(redis.xlen("dcar:audit"), total, 5000):
        redis.eval(_FILL, 1, "dcar:audit", start, min(start + 5000, total), *templates)


def run(command, directory):
    """Seconds, peak memory in MB, and whether it showed progress."""
    with (directory / "out").open("wb") as out, (directory / "err").open("wb") as err:
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out, stderr=err).pid, 0)
    seconds, notes = time.perf_counter() - started, (directory / "err").read_text()
    assert status == 0, notes
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, megabytes, "yes" if "Read " in notes else "no"


def measure(fleet, directory, count):
    url = ("--redis", fleet.url)
    results = {"bare XRANGE": run([sys.executable, "-c", _BARE_LOOP, fleet.url], directory)}
    results["export"] = run([*DCAR, "audit", "export", *url], directory)
    with (directory / "out").open("rb") as lines:
        assert sum(1 for _ in lines) == count
    results["stats"] = run([*DCAR, "audit", "stats", "--by", "rule", "--json", *url], directory)
    assert json.loads((directory / "out").read_text())["calls"] == count
    results["replay"] = run(
        [*DCAR, "replay", "--json", "--config", fleet.config_file, *url], directory
    )
    replayed = json.loads((directory / "out").read_text())
    assert replayed["replayed"] == count
    assert replayed["newlyAllowed"] > 0
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    large = parser.parse_args().events
    small = large // 10
    with scratch() as directory, ScriptedReviewer() as reviewer:
        config = reviewer.config() | {"audit": {"includeArguments": True}}
        with deployment(directory, config) as fleet:
            templates = record(fleet, directory / "workspace")
            fleet.configure(
                {"shell": {"trustedCommands": [{"executable": "npm", "args": ["test"]}]}}
            )
            results = []
            for count in (small, large):
                fill(fleet.redis, templates, count)
                results.append(measure(fleet, directory, count))
    report(small, large, *results)


def report(small, large, before, after):
    rows, ratios = [], {}
    for name, (seconds, megabytes, progress) in after.items():
        ratios[name] = seconds / before[name][0]
        times = [f"{before[name][0]:.1f} s", f"{seconds:.1f} s", f"{ratios[name]:.1f}"]
        rows.append([name, *times, f"{large / seconds:,.0f}", f"{megabytes:.0f}", progress])
    print_table(["", f"{small:,}", f"{large:,}", "ratio", "events/s", "peak MB", "progress"], rows)
    ours = ("export", "stats", "replay")
    ratio, memory = max(ratios[name] for name in ours), max(after[name][1] for name in ours)
    share = after["bare XRANGE"][0] / after["export"][0]
    print_target("Time for 10 times the events, at most 12 times", f"{ratio:.1f}", ratio <= 12)
    print_target("Peak memory, under 200 MB", f"{memory:.0f} MB", memory < 200)
    print_target("Export's speed, at least half the bare loop's", f"{share:.0%}", share >= 0.5)


if __name__ == "__main__":
    main()
