"""The wire formats of model servers, without any I/O."""

from dcar_worker.review.protocols.base import ModelProtocol
from dcar_worker.review.protocols.chat import Chat
from dcar_worker.review.protocols.messages import Messages

PROTOCOLS: dict[str, type[ModelProtocol]] = {"chat": Chat, "messages": Messages}
