"""Which file a shell would run for a program's name."""

import os
import sys

from dcar_client.facts.paths import Resolver

#: Git Bash runs a script with no ending, and PowerShell one that PATHEXT leaves out.
_WINDOWS_ENDINGS = ("", ".ps1", ".com", ".exe", ".bat", ".cmd")


def find_program(directory: str, name: str, resolver: Resolver) -> list[str]:
    """The `program:` fact: the resolved file, and each link on the way to it.

    A link can give any program the name. On Windows, shells differ, so it has every candidate.
    """
    endings = {""}
    if sys.platform == "win32":
        endings.update(_WINDOWS_ENDINGS, os.environ.get("PATHEXT", "").lower().split(";"))
    found = []
    for entry in os.environ.get("PATH", os.defpath).split(os.pathsep):
        # bash expands a `~` here, and takes an empty or relative entry from where it stands.
        stem = os.path.join(directory, os.path.expanduser(entry), name)  # noqa: PTH111, PTH118
        for path in (stem + ending for ending in endings):
            if os.access(path, os.X_OK) and os.path.isfile(path):  # noqa: PTH113
                fact = resolver.describe(path)
                found += [fact["real"], *fact.get("links", ())]
        if found and sys.platform != "win32":
            break
    return sorted(found)
