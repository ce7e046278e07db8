"""Builds directory trees and DSH profiles for the tests of instruction files."""

import json
from dataclasses import dataclass

import pytest


@dataclass
class Link:
    target: str


def build(base, tree):
    """`tree` maps a path to text, bytes, a Link, or None for a directory."""
    for name, content in tree.items():
        path = base / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        elif isinstance(content, Link):
            path.symlink_to(content.target)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def snapshot(base):
    """Everything under `base`, to show that a refusal wrote nothing."""
    return {
        path: path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in base.rglob("*")
    }


def row(**config):
    """A patch that sets the loader's config."""
    return json.dumps([{"id": "agent-instructions", "config": config}])


@pytest.fixture
def base(tmp_path, monkeypatch):
    """Holds an empty project in `repo`, DSH's homes in `dsh` and `agents`, and `home`."""
    base = tmp_path.resolve() / "base"
    build(base, {"repo/.git": None, "home": None})
    monkeypatch.setenv("DSH_HOME", str(base / "dsh"))
    monkeypatch.setenv("DSH_AGENTS_HOME", str(base / "agents"))
    monkeypatch.setenv("HOME", str(base / "home"))
    return base
