"""One round of a conversation: sends a message and waits, within its deadline, for the reply."""

import time
from queue import Empty

from dcar_client.errors import UnavailableError
from dcar_client.link import Link, Mailbox, SendError, Signal
from dcar_client.replies import Reply

#: Past a review's deadline, the time for a sweeper's verdict to arrive.
GRACE_S = 3.0
_LONGEST_REVIEW_S = 600
_RESEND_S = 0.1


class CancelledError(Exception):
    pass


class OverdueError(UnavailableError):
    """A review was accepted, but no verdict came."""


class Exchange:
    def __init__(self, link: Link, mailbox: Mailbox, data: bytes, wait_s: float, round: int = 0):
        self._link = link
        self._mailbox = mailbox
        self._data = data
        self._wait_s = wait_s
        self._round = round
        self._deadline = time.monotonic() + wait_s
        self._accepted = False
        self._send_error: SendError | None = None

    def reply(self) -> Reply:
        """A verdict, an answer or the next need. Raises UnavailableError or CancelledError."""
        self._send()
        while (left := self._deadline - time.monotonic()) > 0:
            try:
                item = self._mailbox.get(timeout=min(left, _RESEND_S) if self._send_error else left)
            except Empty:
                if self._send_error:
                    self._send()
                continue
            if isinstance(item, Signal):
                self._on_signal(item)
            elif item.type == "accepted":
                self._on_accepted(item)
            elif item.type in ("verdict", "answer") or self._is_next_need(item):
                return item
        if self._accepted:
            raise OverdueError("no verdict came by the review's deadline")
        raise self._send_error or UnavailableError(
            f"no rule worker at {self._link.address} answered within {self._wait_s:g} s"
        )

    def _is_next_need(self, reply: Reply) -> bool:
        return reply.type == "need" and reply.round == self._round + 1 and not self._accepted

    def _on_signal(self, signal: Signal) -> None:
        if signal is not Signal.RECONNECTED:
            raise CancelledError
        self._send()  # workers answer a duplicate from what they have stored

    def _on_accepted(self, reply: Reply) -> None:
        if not self._accepted:  # a resent call does not get more time
            self._accepted = True
            seconds = min(reply.time_left_ms / 1000, _LONGEST_REVIEW_S)
            self._deadline = time.monotonic() + seconds + GRACE_S

    def _send(self) -> None:
        try:
            self._link.send(self._data)
        except SendError as error:
            # In an outage that has already outlasted a whole wait, new calls do not wait again.
            if not self._accepted and (error.final or self._link.seconds_down > self._wait_s):
                raise
            self._send_error = error
        else:
            self._send_error = None
