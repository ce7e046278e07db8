"""Chat completions, as OpenAI, DeepSeek, vLLM, Ollama and llama.cpp serve them."""

import orjson

from dcar_worker.review.prompt import Prompt
from dcar_worker.review.protocols.base import Json, ModelProtocol, broken, token_count, tool_call


class Chat(ModelProtocol):
    effort_field = "reasoning_effort"
    normal_stop = "stop"
    truncated_stop = "length"

    def path(self, base_path: str) -> str:
        return base_path.removesuffix("/chat/completions") + "/chat/completions"

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.target.key}"} if self.target.key else {}

    def _conversation(self, prompt: Prompt) -> Json:
        return {
            "messages": [
                {"role": "system", "content": prompt.system},
                {"role": "user", "content": prompt.input},
            ],
            "stream_options": {"include_usage": True},
            "response_format": {"type": "json_object"} if self.target.provider.json_mode else None,
        }

    def _read(self, data: str) -> None:
        if data.strip() == "[DONE]":
            self.ended = True
            return
        chunk = orjson.loads(data)
        self._reject_error(chunk)
        if usage := chunk.get("usage"):
            self.input_tokens = token_count(usage, "prompt_tokens")
            self.output_tokens = token_count(usage, "completion_tokens")
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                raise broken("has more than one choice")
            delta = choice.get("delta") or {}
            if delta.get("tool_calls") or delta.get("function_call"):
                raise tool_call()
            if delta.get("refusal"):
                raise broken("is a refusal", retryable=False)
            self._add_reasoning(delta.get("reasoning_content") or delta.get("reasoning") or "")
            self._add_text(delta.get("content") or "")
            self._set_stop(choice.get("finish_reason"))
