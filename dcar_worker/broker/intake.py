"""Reads every host's intake stream, as one member of the rule workers' group."""

import time
from typing import Any, NamedTuple

from redis import ResponseError

from dcar_client.keys import FIELD, INTAKE_PREFIX, intake
from dcar_worker.broker import keys
from dcar_worker.broker.scripts import pipeline_script
from dcar_worker.broker.server import Server

BATCH = 128
_BLOCK_MS = 250
_UPKEEP_S = 0.5
_IDLE_MS = 1200  # with the two above, a dead worker's entries are taken over within 2 s
_FORGET_S = 60


class Entry(NamedTuple):
    #: From the stream's name, which only that host can append to.
    host: str
    id: str
    data: bytes

    @property
    def time_ms(self) -> int:
        return int(self.id.partition("-")[0])


class Intake:
    def __init__(self, server: Server, consumer: str) -> None:
        self._server = server
        self._consumer = consumer
        self._serve_hosts = pipeline_script(server, "serve_hosts")
        self._reclaim = pipeline_script(server, "reclaim")
        self._forget_consumers = pipeline_script(server, "forget_consumers")
        self._hosts: list[str] = []
        self._streams: dict[Any, Any] = {}
        self._scan_cursor = b"0"
        self._upkeep_at = 0.0
        self._forget_at = time.monotonic() + _FORGET_S
        self._contacts: dict[str, tuple[int, str]] = {}

    def read(self) -> list[Entry]:
        """The next entries. It waits a moment for some, and may return none."""
        if time.monotonic() >= self._upkeep_at and (abandoned := self._upkeep()):
            return abandoned
        try:
            streams: Any = self._server.xreadgroup(
                keys.RULE_GROUP, self._consumer, self._streams, count=BATCH, block=_BLOCK_MS
            )
        except ResponseError as error:
            self._upkeep_at = 0
            if str(error).startswith(("NOGROUP", "UNBLOCKED")):  # a stream was deleted
                return []
            raise
        found = []
        for stream, entries in streams:
            host = stream[len(INTAKE_PREFIX) :].decode()
            found += [Entry(host, id.decode(), fields.get(FIELD, b"")) for id, fields in entries]
        return found

    def note_contact(self, host: str, time_ms: int, version: str) -> None:
        self._contacts[host] = (time_ms, version)

    def _upkeep(self) -> list[Entry]:
        self._scan_cursor, hosts = self._serve_hosts(args=[self._scan_cursor])
        self._hosts = [host.decode() for host in hosts]
        self._streams = dict.fromkeys(map(intake, self._hosts), ">")
        self._store_contacts()
        if time.monotonic() >= self._forget_at:
            self._forget_consumers(args=self._hosts)
            self._forget_at = time.monotonic() + _FORGET_S
        taken = self._reclaim(args=[self._consumer, _IDLE_MS, BATCH, *self._hosts])
        if len(taken) < BATCH:
            self._upkeep_at = time.monotonic() + _UPKEEP_S
        return [Entry(host.decode(), id.decode(), _message(fields)) for host, id, fields in taken]

    def _store_contacts(self) -> None:
        served = {host: self._contacts[host] for host in self._hosts if host in self._contacts}
        self._contacts = {}
        if served:
            with self._server.pipeline(transaction=False) as pipeline:
                pipeline.hset(keys.HOST_CONTACTS, mapping={h: c[0] for h, c in served.items()})
                pipeline.hset(keys.HOST_VERSIONS, mapping={h: c[1] for h, c in served.items()})
                pipeline.execute(raise_on_error=False)  # a full server must still be drained


def _message(fields: list[bytes]) -> bytes:
    return dict(zip(fields[::2], fields[1::2], strict=True)).get(FIELD, b"")
