"""Reviews a second with 1, 2 and 4 LLM workers, and one worker's memory with 32 in flight."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.pipeline_rig import deployment, peak_memory_mb, print_table, print_target, scratch
from dcar_client import Client
from tests.support.processes import wait_for
from tests.support.reviewer import ScriptedReviewer, allow

SLOTS, DELAY_S, WARM_UP_S, MEASURED_S = 16, 1, 4, 20
IN_FLIGHT = 32


def review(client, directory, entries):
    history = [{"role": "human-instruction", "text": "Deploy the service. " * 50}] * entries
    verdict = client.decide("deploy", {}, workspace=directory, context={"history": history})
    assert verdict.decision == "allow", verdict


def rate(directory, workers):
    with (
        ScriptedReviewer() as model,
        deployment(directory, model.config(concurrency=SLOTS)) as fleet,
        Client(fleet.url) as client,
    ):
        model.default = allow(delay=DELAY_S)
        fleet.start("rules", *["llm"] * workers)
        start = time.monotonic() + WARM_UP_S
        finished = []

        def call_again_and_again(caller):
            time.sleep(caller * DELAY_S / callers)  # so that the answers do not come in waves
            while time.monotonic() < start + MEASURED_S:
                review(client, directory, entries=4)
                finished.append(time.monotonic())

        callers = workers * SLOTS * 3 // 2  # more than the slots, so the queue is never empty
        with ThreadPoolExecutor(callers) as threads:
            list(threads.map(call_again_and_again, range(callers)))
        return sum(start <= moment < start + MEASURED_S for moment in finished) / MEASURED_S


def memory(directory):
    """Idle, and at the peak of five full rounds, each review with 50,000 characters of history."""
    with (
        ScriptedReviewer() as model,
        deployment(directory, model.config(concurrency=IN_FLIGHT)) as fleet,
        Client(fleet.url) as client,
        ThreadPoolExecutor(IN_FLIGHT) as threads,
    ):
        _, worker = fleet.start("rules", "llm")
        time.sleep(2)
        idle = peak_memory_mb(worker)
        for _ in range(5):
            model.default = allow(hold=threading.Event())
            calls = [threads.submit(review, client, directory, 50) for _ in range(IN_FLIGHT)]
            wait_for(lambda: model.in_flight == IN_FLIGHT)
            model.default.hold.set()
            for call in calls:
                call.result()
        return idle, peak_memory_mb(worker)


def main():
    with scratch() as directory:
        rates = {workers: rate(directory, workers) for workers in (1, 2, 4)}
        idle, busy = memory(directory)
    ideal = {workers: workers * SLOTS / DELAY_S for workers in rates}
    rows = [(n, f"{rates[n]:.1f}", f"{ideal[n]:.0f}", f"{rates[n] / ideal[n]:.0%}") for n in rates]
    print_table(["LLM workers", "Reviews a second", "Slots / delay", "Share"], rows)
    print_table(["Reviews in flight", "Peak MB"], [(0, f"{idle:.0f}"), (IN_FLIGHT, f"{busy:.0f}")])
    worst = min(rates[n] / ideal[n] for n in rates)
    print_target("At least 90% of slots / delay", f"{worst:.0%}", worst >= 0.9)
    print_target("Under 150 MB", f"{busy:.0f} MB", busy < 150)


if __name__ == "__main__":
    main()
