"""The rule layer: allows what is plainly safe, by the settings and the host's facts alone."""

from dcar_worker.rules.judge import Rules
from dcar_worker.rules.outcome import Allow, Escalate, Need
from dcar_worker.rules.rounds import assume_plain, settle

__all__ = ["Allow", "Escalate", "Need", "Rules", "assume_plain", "settle"]
