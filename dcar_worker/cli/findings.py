"""How `install`, `uninstall` and `doctor` tell people what they found."""

from dcar_client.ask_text import visible
from dcar_worker.cli.output import out
from dcar_worker.dsh.finding import Finding

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}
_INDENT = " " * 9


def print_line(text: str, style: str = "") -> None:
    """One unwrapped line, so that a path or a command in it can be copied."""
    out.print(visible(text), style=style, soft_wrap=True)


def print_finding(finding: Finding) -> None:
    first, *rest = finding.detail.split("\n")
    print_line(f"{finding.status:<8} {finding.check}: {first}", _STYLES[finding.status])
    for line in (*rest, *([f"Fix: {finding.fix}"] if finding.fix else [])):
        print_line(_INDENT + line)
