"""Stopping on request."""

import signal
import threading


def stop_on_signals(stopping: threading.Event) -> None:
    """SIGTERM or Ctrl-C sets `stopping`. A second one ends the process at once."""
    numbers = (signal.SIGTERM, signal.SIGINT)

    def on_signal(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        # The main thread may be inside `stopping.wait`, holding the lock that `set` takes.
        threading.Thread(target=stopping.set).start()

    for number in numbers:
        signal.signal(number, on_signal)
