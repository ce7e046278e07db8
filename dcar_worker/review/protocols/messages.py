"""Messages, as Anthropic, DeepSeek and llama.cpp serve it."""

import orjson

from dcar_worker.review.prompt import Prompt
from dcar_worker.review.protocols.base import Json, ModelProtocol, token_count, tool_call

_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Messages(ModelProtocol):
    effort_field = "output_config.effort"
    normal_stop = "end_turn"
    truncated_stop = "max_tokens"

    def path(self, base_path: str) -> str:
        return base_path.removesuffix("/v1/messages").removesuffix("/v1") + "/v1/messages"

    def headers(self) -> dict[str, str]:
        key = {"x-api-key": self.target.key} if self.target.key else {}
        return {"anthropic-version": "2023-06-01", **key}

    def _conversation(self, prompt: Prompt) -> Json:
        return {"system": prompt.system, "messages": [{"role": "user", "content": prompt.input}]}

    def _read(self, data: str) -> None:
        event = orjson.loads(data)
        self._reject_error(event)
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                self._read_part(event["content_block"])
            case "content_block_delta":
                self._read_part(event["delta"])
            case "message_delta":
                self._count(event.get("usage") or {})
                self._set_stop(event["delta"].get("stop_reason"))
            case "message_stop":
                self.ended = True

    def _read_part(self, part: Json) -> None:
        kind = part["type"]
        if kind in ("text", "text_delta"):
            self._add_text(part.get("text") or "")
        elif kind in ("thinking", "thinking_delta"):
            self._add_reasoning(part.get("thinking") or "")
        elif kind.endswith("tool_use"):
            raise tool_call()

    def _count(self, usage: Json) -> None:
        # The counts are running totals, and a later event may leave some out.
        self.input_tokens = max(self.input_tokens, token_count(usage, *_INPUT_COUNTS))
        self.output_tokens = max(self.output_tokens, token_count(usage, "output_tokens"))
