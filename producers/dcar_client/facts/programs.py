"""Which file a shell would run for a program's name."""

import os
import sys
from collections.abc import Iterator

from dcar_client.facts.paths import Resolver

#: Git Bash runs a script with no ending, and a program whose ending PATHEXT leaves out.
_WINDOWS_ENDINGS = ("", ".com", ".exe", ".bat", ".cmd")


def find_program(directory: str, name: str, resolver: Resolver) -> list[str]:
    """The `program:` fact: the resolved file, and each link on the way to it.

    A link can give any program the name. On Windows, shells differ, so it has every candidate.
    """
    facts = [resolver.describe(file) for _, files in _search(directory, name) for file in files]
    return sorted(path for fact in facts for path in (fact["real"], *fact.get("links", ())))


def trace_lookup(directory: str, name: str, resolver: Resolver) -> list[str]:
    """The `lookup:` fact: each place where a new file would be taken for the program, resolved."""
    return sorted({resolver.real(stem) for stem, _ in _search(directory, name)})


def _search(directory: str, name: str) -> Iterator[tuple[str, list[str]]]:
    """Each path that the shell tries, with the programs that are there."""
    endings = {""}
    if sys.platform == "win32":
        endings.update(_WINDOWS_ENDINGS, os.environ.get("PATHEXT", "").lower().split(";"))
    for entry in os.environ.get("PATH", os.defpath).split(os.pathsep):
        # bash expands a `~` here, and takes an empty or relative entry from where it stands.
        stem = os.path.join(directory, os.path.expanduser(entry), name)  # noqa: PTH111, PTH118
        files = [stem + ending for ending in endings if _can_run(stem + ending)]
        # PowerShell runs a script whatever its mode, while bash looks further.
        scripts = [f"{stem}.ps1"] if os.path.isfile(f"{stem}.ps1") else []  # noqa: PTH113
        yield stem, files + scripts
        if files and sys.platform != "win32":
            return


def _can_run(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)  # noqa: PTH113
