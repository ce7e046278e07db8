"""The connection that the rest of the broker works on, and its failures."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files

from redis import Redis, RedisError

from dcar_client.connection import connect, redacted
from dcar_client.errors import UnavailableError

__all__ = ["Server", "ServerError", "lua", "now_ms", "open_server"]

Server = Redis
ServerError = RedisError


@contextmanager
def open_server(url: str) -> Iterator[Server]:
    """A connection for one command's work. Any Redis failure becomes a readable error."""
    try:
        with connect(url) as server:
            server.ping()
            yield server
    except RedisError as error:
        raise UnavailableError(f"Redis at {redacted(url)}: {error}") from None


def now_ms(server: Server) -> int:
    """Redis's clock, the only one that all machines share."""
    seconds, microseconds = server.time()
    return int(seconds) * 1000 + int(microseconds) // 1000


@cache
def lua(name: str) -> str:
    """The text of lua/NAME.lua."""
    return (files(__package__) / "lua" / f"{name}.lua").read_text("utf-8")
