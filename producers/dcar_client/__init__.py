"""Ask a DCAR deployment whether a tool call may run. Only the names in `__all__` are public."""

from dcar_client.cancellation import Cancellation
from dcar_client.client import Client
from dcar_client.errors import DcarError
from dcar_client.verdict import Verdict

__all__ = ["Cancellation", "Client", "DcarError", "Verdict"]
