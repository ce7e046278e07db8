"""Workers log one JSON object a line to stderr. No line holds arguments, reasons or secrets."""

import sys
import traceback

import orjson
import structlog

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def configure_logging(level: str) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.JSONRenderer(serializer=orjson.dumps),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.BytesLoggerFactory(sys.stderr.buffer),
        cache_logger_on_first_use=True,
    )


def log_bug(event: str, error: BaseException, **fields: object) -> None:
    """Says where an unexpected error came from. Its message could quote a call, and is left out."""
    frames = traceback.extract_tb(error.__traceback__)
    where = [f"{frame.filename}:{frame.lineno}" for frame in frames[-5:]]
    log.error(event, error=type(error).__name__, where=where, **fields)
