"""Answers the workers' questions."""

import os
from collections.abc import Iterable
from typing import Any

import orjson

from dcar_client.facts.paths import Resolver
from dcar_client.facts.questions import MAX_PATH_CHARS, PATH, UNSUPPORTED, VARIABLE
from dcar_client.place import Facts, Place


def gather(place: Place, questions: Iterable[str]) -> Facts:
    """A fact for each question. What cannot be found out is "unsupported", which escalates."""
    resolver = Resolver()
    facts = {}
    for question in questions:
        try:
            fact = _answer(question, resolver) if place.local_files else UNSUPPORTED
            orjson.dumps(fact)  # a file's name need not be valid Unicode
        except (OSError, ValueError, TypeError):
            fact = UNSUPPORTED
        facts[question] = fact
    return facts


def _answer(question: str, resolver: Resolver) -> Any:
    topic, colon, subject = question.partition(":")
    topic += colon
    if topic == VARIABLE:
        return bool(os.environ.get(subject))
    if len(subject) > 2 * MAX_PATH_CHARS or not os.path.isabs(subject):  # noqa: PTH117
        return UNSUPPORTED
    if topic == PATH:
        return resolver.describe(subject)
    return UNSUPPORTED
