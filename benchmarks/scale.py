"""A rule worker's time per call and memory, with 10 times the calls and with 200 hosts."""

from statistics import median

from benchmarks.pipeline_rig import (
    allowed_calls,
    calls_argument,
    deployment,
    drain,
    file_call,
    print_table,
    print_target,
    scratch,
    seconds_each,
)
from dcar_client import Client

CALLS, HOSTS, ROUNDS = 4000, 200, 3
BACKLOGS = [(CALLS, 1), (10 * CALLS, 1), (CALLS, HOSTS), (10 * CALLS, HOSTS)]


def lone_call_ms(directory):
    """The median of one call at a time, with 1 host served and with all of them."""
    with (
        deployment(directory) as small,
        deployment(directory) as large,
        Client(small.url) as alone,
        Client(large.url) as among_many,
    ):
        large.redis.sadd("dcar:hosts", *(f"host-{number}" for number in range(HOSTS - 1)))
        small.start("rules")
        large.start("rules")
        times = {alone: [], among_many: []}
        for client in [alone, among_many] * 5:
            times[client] += seconds_each(file_call(client, directory / "workspace"), 400)
    return [median(taken) * 1000 for taken in times.values()]


def main():
    file = calls_argument(__doc__)
    with scratch() as directory:
        calls = allowed_calls(file, directory)
        runs = [[drain(directory, calls, *size) for size in BACKLOGS] for _ in range(ROUNDS)]
        alone, among_many = lone_call_ms(directory)
    micros = [1e6 / median(run[i][0] for run in runs) for i in range(len(BACKLOGS))]
    memory = [median(run[i][1] for run in runs) for i in range(len(BACKLOGS))]
    rows = [
        (f"{count:,}", hosts, f"{each:.0f}", f"{megabytes:.0f}")
        for (count, hosts), each, megabytes in zip(BACKLOGS, micros, memory, strict=True)
    ]
    print_table(["Backlog", "Hosts", "Microseconds a call", "Peak MB"], rows)
    print_table(["Hosts", "Lone call, ms"], [(1, f"{alone:.2f}"), (HOSTS, f"{among_many:.2f}")])
    for what, ratio, limit in [
        ("Time per call in a backlog", max(micros) / micros[0], 1.5),
        ("Time of a lone call", among_many / alone, 1.5),
        ("Memory", max(memory) / memory[0], 1.1),
    ]:
        print_target(f"{what}, within {limit} times", f"{ratio:.2f}", ratio <= limit)


if __name__ == "__main__":
    main()
