"""Shell commands: text is split into words, the table says what they do, and each is judged."""

from dcar_worker.rules.shell.call import ShellRules

__all__ = ["ShellRules"]
