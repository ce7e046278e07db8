"""What the workers send to a host. docs/protocol.md describes each reply."""

from typing import Any

from dcar_client.context import ContextBudget
from dcar_client.wire import Wire


class Reply(Wire):
    #: "need", "accepted", "verdict" or "answer". A client ignores any other.
    type: str
    request_id: str
    #: The workers' settings that a host acts on, and the paths that it may not override.
    central: dict[str, Any] | None = None

    # need
    round: int = 0
    questions: list[str] = []
    context: ContextBudget | None = None

    # accepted
    time_left_ms: int = 0

    # verdict
    verdict: dict[str, Any] = {}
    #: The audit event, when the host is to write it to `audit.file`.
    event: dict[str, Any] | None = None

    # answer
    result: dict[str, Any] = {}
    error: str | None = None
