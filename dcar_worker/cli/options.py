"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

CONSOLE_PORT = 8765

RedisOption = Annotated[
    str | None,
    typer.Option(
        "--redis",
        envvar="DCAR_REDIS_URL",
        metavar="URL",
        help="The Redis server. Default: the embedded one in DCAR_HOME.",
    ),
]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="DCAR_CONFIG",
        metavar="FILE",
        help="The workers' config, JSON or YAML. Default: config.yaml in DCAR_HOME.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Write JSON instead of text.")]


def command_app(**options: object) -> typer.Typer:
    """The `app` of one module in this package."""
    return typer.Typer(add_completion=False, **options)  # type: ignore[arg-type]
