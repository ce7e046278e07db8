"""Describes this machine to the workers: its directories, and where the gate itself lives."""

import os
import sys
import sysconfig
import tempfile
from functools import cache, lru_cache
from pathlib import Path

from dcar_client import home
from dcar_client.facts.paths import Resolver
from dcar_client.place import Place

#: The BSDs have the same tools as macOS.
_PLATFORM = {"win32": "windows", "linux": "linux"}.get(sys.platform, "darwin")
_HOME_VARIABLE = "USERPROFILE" if _PLATFORM == "windows" else "HOME"
_VARIABLES = (_HOME_VARIABLE, "DCAR_HOME", "DSH_HOME", "DCAR_CONFIG")

Location = str | os.PathLike[str]


def describe_place(
    workspace: Location | None,
    cwd: Location | None = None,
    *,
    local_files: bool = True,
    persistent_shell: bool = False,
    config_file: Location | None = None,
) -> Place:
    """Roots are resolved anew each time, because a link may have moved since the last call."""
    workspace = _absolute(workspace or ".")
    user_home, *gate = _named_by(*map(os.environ.get, _VARIABLES))
    if config_file:
        gate.append(_absolute(config_file))
    real = Resolver().real
    temp_roots = [tempfile.gettempdir()]
    if _PLATFORM != "windows" or Path("/tmp").is_dir():
        temp_roots.insert(0, "/tmp")
    return Place.model_validate(
        {
            "platform": _PLATFORM,
            "workspace": real(workspace) if local_files else workspace,
            "cwd": _absolute(cwd) if cwd else workspace,
            "home": real(user_home),
            "tempRoots": list({real(root): None for root in dict.fromkeys(temp_roots)}),
            "gatePaths": _outermost([*gate, *map(real, gate)]),
            "gateCode": _gate_code(),
            "localFiles": local_files,
            "persistentShell": persistent_shell,
        }
    )


def _absolute(path: Location) -> str:
    text = os.fspath(path)
    return text if text.startswith("/") and _PLATFORM != "windows" else str(Path(text).absolute())


@lru_cache(maxsize=1)
def _named_by(*_variables: str | None) -> tuple[str, ...]:
    """The home directory, then the gate's paths, for these values of the environment."""
    return tuple(map(str, (Path.home(), home.dcar_home(), home.dsh_home(), home.config_file())))


@cache
def _gate_code() -> list[str]:
    """Where this process loads code from, which is fixed once it has started."""
    client = Path(__file__).parents[1]
    places = [client, Path(sys.executable)]
    places += [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    if sys.prefix != sys.base_prefix:
        places.append(Path(sys.prefix))
    if sys.flags.isolated:  # the bridge: any module on its path could be imported
        places += map(Path, sys.path)
    # The workers and the plugin, as a wheel and as a checkout lay them out.
    beside = ("dcar_worker", "dsh", "../dcar_worker")
    places += [client.parent / name for name in beside]
    return _outermost([str(place.resolve()) for place in places if place.exists()])


def _outermost(paths: list[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted({path + os.sep for path in paths}):
        if not kept or not path.startswith(kept[-1]):
            kept.append(path)
    return [path[:-1] for path in kept]
