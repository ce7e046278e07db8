"""Results go to stdout; notes, progress and errors to stderr. Users' text is never markup."""

import sys

import orjson
from rich.console import Console

from dcar_client.ask_text import visible

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_json(value: object, *, indent: bool = False) -> None:
    option = orjson.OPT_APPEND_NEWLINE | (orjson.OPT_INDENT_2 if indent else 0)
    sys.stdout.buffer.write(orjson.dumps(value, option=option))
    sys.stdout.buffer.flush()


def print_note(text: str, style: str = "") -> None:
    for line in text.split("\n"):
        err.print(visible(line), style=style, soft_wrap=True)


def print_error(text: str) -> None:
    print_note(f"dcar: {text}", "red")
