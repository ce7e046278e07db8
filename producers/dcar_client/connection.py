"""Turns a URL into a Redis connection."""

from urllib.parse import unquote, urlsplit

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

#: Blocking reads must be shorter than this.
SOCKET_TIMEOUT_S = 3.0


def connect(url: str) -> Redis:
    """A lazy, thread-safe connection pool. It never retries: its callers know their deadlines."""
    return Redis.from_url(
        url,
        socket_timeout=SOCKET_TIMEOUT_S,
        socket_connect_timeout=2,
        retry=Retry(NoBackoff(), 0),
        protocol=2,
        max_connections=2**16,
        driver_info=None,
    )


def host_name(url: str) -> str:
    return unquote(urlsplit(url).username or "local")


def redacted(url: str) -> str:
    """The URL without its password or options, fit for a log or an error."""
    parts = urlsplit(url)
    user = f"{parts.username}@" if parts.username else ""
    return f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}{parts.path}"
