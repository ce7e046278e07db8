"""A client's connection: appends to the intake stream, and hands each reply to whoever waits."""

import enum
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from pydantic import ValidationError
from redis import AuthenticationError, RedisError
from redis.exceptions import NoPermissionError

from dcar_client import keys
from dcar_client.connection import connect, host_name, redacted
from dcar_client.errors import UnavailableError
from dcar_client.line import Line
from dcar_client.replies import Reply

_RECONNECT_S = 0.2


class Signal(enum.Enum):
    #: The connection was lost and is back. The server may have lost the call with it.
    RECONNECTED = enum.auto()
    CANCELLED = enum.auto()
    CLOSED = enum.auto()


Mailbox = SimpleQueue[Reply | Signal]


class SendError(UnavailableError):
    def __init__(self, message: str, *, final: bool) -> None:
        super().__init__(message)
        #: Trying again cannot help.
        self.final = final


class Link:
    def __init__(self, url: str) -> None:
        self.client_id = uuid.uuid4().hex[:16]
        self._redis = connect(url)
        self._line = Line(self._redis)
        self.host = host_name(url)
        self.address = redacted(url)
        self._intake = keys.intake(self.host)
        self._replies = keys.replies(self.host, self.client_id)
        self._mailboxes: dict[str, Mailbox] = {}
        self._closed = threading.Event()
        self._down_since: float | None = None
        threading.Thread(target=self._listen, name="dcar-replies", daemon=True).start()

    @property
    def seconds_down(self) -> float:
        since = self._down_since
        return 0 if since is None else time.monotonic() - since

    def send(self, data: bytes) -> None:
        """Raises SendError."""
        if self._closed.is_set():
            raise SendError("the client is closed", final=True)
        try:
            self._redis.execute_command("XADD", self._intake, "*", keys.FIELD, data)
        except RedisError as error:
            refused = isinstance(error, AuthenticationError | NoPermissionError)
            raise SendError(f"Redis at {self.address}: {error}", final=refused) from None

    @contextmanager
    def mailbox(self, request_id: str) -> Iterator[Mailbox]:
        mailbox = self._mailboxes[request_id] = Mailbox()
        try:
            yield mailbox
        finally:
            del self._mailboxes[request_id]

    def close(self) -> None:
        self._closed.set()
        self._tell_all(Signal.CLOSED)

    def _listen(self) -> None:
        with self._redis:
            while not self._closed.is_set():
                try:
                    self._read_replies()
                except RedisError:
                    self._down_since = self._down_since or time.monotonic()
                    self._closed.wait(_RECONNECT_S)

    def _read_replies(self) -> None:
        if self._down_since is not None:
            self._redis.ping()
            self._down_since = None
            self._tell_all(Signal.RECONNECTED)
        last_id = b"0"  # from the start, since a server that took over may have an earlier clock
        while not self._closed.is_set():
            read = self._line.pack(b"XREAD", b"BLOCK", b"1000", b"STREAMS", self._replies, last_id)
            streams = self._line.run(read)
            for entry_id, fields in streams[0][1] if streams else ():
                last_id = entry_id
                self._deliver(keys.message(fields))

    def _deliver(self, data: bytes) -> None:
        try:
            reply = Reply.model_validate_json(data)
        except ValidationError:
            return  # whoever waits for it runs into their deadline
        if mailbox := self._mailboxes.get(reply.request_id):
            mailbox.put(reply)

    def _tell_all(self, signal: Signal) -> None:
        for mailbox in list(self._mailboxes.values()):
            mailbox.put(signal)
