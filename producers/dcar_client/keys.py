"""The Redis keys that a host may touch. Host ACL rules depend on these names."""

INTAKE_PREFIX = "dcar:in:"
REPLY_PREFIX = "dcar:reply:"
#: Every stream entry has this one field, holding JSON.
FIELD = b"m"


def intake(host: str) -> str:
    return f"{INTAKE_PREFIX}{host}"


def replies(host: str, client: str) -> str:
    return f"{REPLY_PREFIX}{host}:{client}"
