"""Starting `dcar`, and waiting for what other processes do."""

import json
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DCAR = [sys.executable, "-m", "dcar_worker"]


def wait_for(condition, timeout=30.0, what="the condition"):
    """The first true value of `condition()`. The timeout only ends a hang; it is no target."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.03)
    return value


def run_dcar(*arguments, stdin="", **options):
    """Runs one command to its end."""
    command = [*DCAR, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", timeout=120, **options
    )


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]
