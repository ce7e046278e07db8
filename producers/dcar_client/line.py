"""A connection for a loop that every call waits on. The pool would double each command's cost."""

from typing import Any

from redis import Redis
from redis.connection import Connection


class Line:
    """For one thread, which keeps it busy: nothing checks an idle line before it is used.

    Replies come as the server sent them.
    """

    def __init__(self, server: Redis) -> None:
        self._pool = server.connection_pool
        self._connection: Connection | None = None

    def pack(self, *command: bytes | str | int) -> list[bytes]:
        """A command as it is sent, which can be kept if it is long and sent often."""
        packed: list[bytes] = self._open().pack_command(*command)
        return packed

    def run(self, packed: list[bytes]) -> Any:
        connection = self._open()
        try:
            connection.send_packed_command(packed)
            return connection.read_response()
        except BaseException:
            self._connection = None
            self._pool.release(connection)  # the pool reconnects, to a new primary if need be
            raise

    def _open(self) -> Connection:
        if self._connection is None:
            self._connection = self._pool.get_connection()
        return self._connection
