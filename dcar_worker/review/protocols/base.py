"""What the two protocols share: request options, and the rules for a reply that counts."""

import io
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from dcar_worker.review.failure import ReviewError
from dcar_worker.review.prompt import Prompt
from dcar_worker.review.routes import Target

Json = dict[str, Any]

_MOST_TEXT_CHARS = 2**20
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z_.]{0,47}")
_REFUSALS = ("content_filter", "refusal", "model_context_window_exceeded")


class ModelProtocol(ABC):
    """One request to a model, and its reply as the events arrive."""

    effort_field: ClassVar[str]
    normal_stop: ClassVar[str]
    truncated_stop: ClassVar[str]

    def __init__(self, target: Target, max_tokens: int) -> None:
        self.target = target
        self.max_tokens = max_tokens
        self.input_tokens = 0
        self.output_tokens = 0
        #: Whether the protocol's closing event has come.
        self.ended = False
        self._text = io.StringIO()
        self._answering = False
        self._stop: object = None

    @abstractmethod
    def path(self, base_path: str) -> str: ...

    @abstractmethod
    def headers(self) -> dict[str, str]: ...

    @abstractmethod
    def _conversation(self, prompt: Prompt) -> Json:
        """The fields of the request that belong to this protocol."""

    @abstractmethod
    def _read(self, data: str) -> None: ...

    def body(self, prompt: Prompt, temperature: float) -> Json:
        provider, effort = self.target.provider, self.target.effort
        body: Json = {
            "model": self.target.model,
            "stream": True,
            provider.max_tokens_field: self.max_tokens,
            "temperature": temperature if provider.send_temperature else None,
            **self._conversation(prompt),
            **provider.extra_body,
        }
        if effort == "off":
            body["thinking"] = {"type": "disabled"}
        elif effort:
            outer, _, inner = (provider.effort_field or self.effort_field).partition(".")
            body[outer] = {**(body.get(outer) or {}), inner: effort} if inner else effort
        return {name: value for name, value in body.items() if value is not None}

    def feed(self, data: str) -> None:
        """Takes the data of one server-sent event."""
        try:
            self._read(data)
        except (ValueError, TypeError, LookupError, AttributeError):
            raise broken("has a malformed event") from None

    def final_text(self) -> str:
        """The text of a reply that ended normally. Raises ReviewError for any other."""
        if not self.ended:
            raise broken("closed before its end")
        if self._stop == self.truncated_stop:
            reason = f"The model's reply was cut off at {self.max_tokens} output tokens."
            raise ReviewError("DCAR_MAX_TOKENS", reason)
        if self._stop != self.normal_stop:
            stop = "none" if self._stop is None else self.label(self._stop) or "unknown"
            raise broken(f"ended with stop reason {stop}", retryable=self._stop not in _REFUSALS)
        return self._text.getvalue()

    def label(self, value: object) -> str:
        """A server's word for something, if it is safe to record."""
        if not isinstance(value, str) or not _IDENTIFIER.fullmatch(value):
            return ""
        return "" if any(secret in value for secret in self.target.secrets()) else value

    def error_type(self, document: object) -> str:
        """The kind of error that a server reports. Its message may quote the input or the key."""
        error = document.get("error", document) if isinstance(document, dict) else None
        if not isinstance(error, dict):
            return ""
        labels = dict.fromkeys(self.label(error.get(name)) for name in ("type", "code", "param"))
        return ", ".join(filter(None, labels))

    def _reject_error(self, event: Json) -> None:
        if event.get("error") or event.get("type") == "error":
            raise broken(f"reported an error ({self.error_type(event) or 'no type'})")

    def _add_text(self, text: str) -> None:
        if self._stop is not None and text.strip():
            raise broken("went on after its stop reason")
        self._answering |= self._text.tell() == 0 and text.lstrip().startswith("{")
        self._text.write(text if self._text.tell() else text.lstrip())
        if self._text.tell() > _MOST_TEXT_CHARS:
            raise broken("is too large")

    def _add_reasoning(self, text: str) -> None:
        if self._answering and text.strip():
            raise ReviewError("DCAR_REVIEW_INVALID", "The model reasoned on after its answer.")

    def _set_stop(self, stop: object) -> None:
        if stop and self._stop not in (None, stop):
            raise broken("has two stop reasons")
        self._stop = stop or self._stop


def broken(problem: str, *, retryable: bool = True) -> ReviewError:
    return ReviewError("DCAR_REVIEW_STREAM", f"The model's stream {problem}.", retryable=retryable)


def tool_call() -> ReviewError:
    return ReviewError("DCAR_REVIEW_INVALID", "The model called a tool instead of answering.")


def token_count(usage: Json, *names: str) -> int:
    counts = (usage.get(name) for name in names)
    return sum(count for count in counts if isinstance(count, int) and 0 < count < 2**32)
