"""Tells the other servers on this host which GPUs this one uses, and reads what they have told."""

import contextlib
import enum
import functools
import os
import random
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from autolaunch import state
from autolaunch.core import blocking
from autolaunch.core.hardware import Gpu
from autolaunch.core.units import MIB
from autolaunch.host import namespaces
from autolaunch.state.lock_table import COLUMNS, ROWS, VALUES, LockTable

# Every user and service sees this folder, also with PrivateTmp= or PrivateDevices=, and so does a
# container with --ipc=host.
_HOST_FOLDER = "/dev/shm"
HEARTBEAT_S = 0.5
_CHOOSING_WAIT_S, _CHOOSING_TRIES = 5.0, 20
# These are the columns of a server's row. Each card has two: its key, and the MiB left on it.
_STAGE, _TICKET, _HEARTBEAT, _PORT, _PID, _PID_NAMESPACE = range(6)
_CARD_COLUMNS = range(16, COLUMNS, 2)


class Stage(enum.IntEnum):
    SETTLED = 0
    """The server has its memory, or has not asked for a turn yet."""
    WAITING = 1
    STARTING = 2


class Claim(NamedTuple):
    """What another server has told. Any local user can make these numbers up."""

    server: int
    stage: int
    ticket: int
    heartbeat: int
    port: int | None
    pid: int | None
    """None if the server is in another pid namespace."""
    cards: Mapping[int, int | None]
    """For each card's key, the bytes that will be free on it once this server has started."""

    def uses(self, card: Gpu) -> bool:
        return _key(card) in self.cards

    def leaves_bytes(self, card: Gpu) -> int | None:
        return self.cards.get(_key(card))


class Claims:
    """A folder that cannot be used is left out with a warning, and never raises an error."""

    def __init__(self, state_folder: Path, port: int | None = None) -> None:
        self.warn: Callable[[str], None] = lambda message: None
        self.cards: tuple[Gpu, ...] = ()
        """The cards that this server has claimed."""
        self.stage, self.ticket = Stage.SETTLED, 0
        self.turn_cards: tuple[Gpu, ...] = ()
        """The cards that it has last queued for."""
        self._turn_ended = threading.Event()
        self._state_folder, self._port = state_folder, port
        self._server: int | None = None
        self._columns: dict[int, int] = {}
        self._tables: list[LockTable] | None = None
        self._lock = threading.RLock()  # The heartbeat comes from another thread.

    def others(self) -> list[Claim]:
        """Returns the claims of all other servers that are alive, even if they are frozen."""
        rows: dict[int, dict[int, int]] = {}
        self._in_each(lambda table: rows.update(table.others()))
        return [_claim(server, row) for server, row in rows.items() if server != self._server]

    def taken(self, cards: Sequence[Gpu]) -> list[Gpu]:
        """Returns those of the cards that other servers have claimed."""
        others = self.others()
        return [card for card in cards if any(other.uses(card) for other in others)]

    def claim(self, cards: Sequence[Gpu]) -> None:
        """Claims these cards in place of the earlier ones, whoever else uses them."""
        # A card that stays keeps its column, so that no reader misses it for a moment.
        wanted, columns = {_key(card): card for card in cards}, self._columns
        for key in columns.keys() - wanted.keys():
            column = columns.pop(key)
            self._set({column + 1: None, column: None})
        free = (column for column in _CARD_COLUMNS if column not in columns.values())
        for key, column in zip(wanted.keys() - columns.keys(), free, strict=False):
            columns[key] = column
            self._set({column: key})
        self.cards = tuple(cards)

    def choose(
        self, cards: Sequence[Gpu], pick: Callable[[list[Gpu]], Sequence[Gpu]]
    ) -> Sequence[Gpu]:
        """Claims and returns what `pick` chooses from those `cards` that nobody else has claimed.

        Servers choose one at a time. One that is frozen meanwhile is passed over, and so each looks
        again after it has claimed. If another has come between, `pick` is called again.
        """
        before = self.cards
        with self._exclusive():
            for tries in range(_CHOOSING_TRIES):
                taken = self.taken(cards)
                picked = pick([card for card in cards if card not in taken])
                self.claim([*before, *picked])
                if {*map(_key, self.taken(picked))} <= {*map(_key, [*taken, *before])}:
                    break
                self.claim(before)
                time.sleep(random.uniform(0, 0.02 * (tries + 1)))
            self.claim(picked)
        return picked

    def queue_for(self, cards: Sequence[Gpu]) -> None:
        """Claims the cards, and takes a place behind every server that waits or starts."""
        self.enter(Stage.SETTLED)
        self.claim(cards)
        tickets = (other.ticket for other in self.others() if other.stage != Stage.SETTLED)
        self.ticket, self.turn_cards = min(max(tickets, default=0) + 1, VALUES - 1), self.cards
        self._set({_TICKET: self.ticket})
        self.enter(Stage.WAITING)

    def enter(self, stage: Stage) -> None:
        """A server that is not settled has a heartbeat, by which others tell if it is frozen."""
        before, self.stage = self.stage, stage
        self._set({_STAGE: stage})
        if stage == Stage.SETTLED:
            self._turn_ended.set()
        elif before == Stage.SETTLED:
            self._turn_ended = threading.Event()
            blocking.in_background(functools.partial(self._beat, self._turn_ended))

    def reserve(self, leaves_bytes: Callable[[Gpu], float | None]) -> None:
        """Tells what will be free on each claimed card once this server has its memory."""
        for card in self.cards:
            if column := self._columns.get(_key(card)):
                left = leaves_bytes(card)
                self._set({column + 1: None if left is None else max(0, int(left // MIB))})

    @property
    def server(self) -> int:
        """This server's row, which is the same in every folder."""
        with self._lock:
            while self._server is None:
                self._server = int.from_bytes(os.urandom(4), "big") % ROWS
                ours = {_PORT: self._port, _PID: os.getpid(), _PID_NAMESPACE: _pid_namespace()}
                self._set(ours)
                if self._row_is_shared():
                    self._set(dict.fromkeys(ours))
                    self._server = None
            return self._server

    def close(self) -> None:
        self._turn_ended.set()
        with self._lock:
            for table in self._tables or ():
                table.close()
            self._tables, self.cards = [], ()

    def _beat(self, until: threading.Event) -> None:
        while not until.wait(HEARTBEAT_S):
            self._set({_HEARTBEAT: int(time.monotonic() / HEARTBEAT_S)})

    def _row_is_shared(self) -> bool:
        rows: set[int] = set()
        self._in_each(lambda table: rows.update(table.others()))
        return self._server in rows

    def _set(self, cells: Mapping[int, int | None]) -> None:
        row = self.server

        def write(table: LockTable) -> None:
            for column, value in cells.items():
                table.set(row, column, value)

        self._in_each(write)

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        deadline = time.monotonic() + _CHOOSING_WAIT_S

        def take(table: LockTable) -> None:
            while not table.try_exclusive() and time.monotonic() < deadline:
                time.sleep(0.01)

        self._in_each(take)
        try:
            yield
        finally:
            self._in_each(LockTable.end_exclusive)

    def _in_each(self, work: Callable[[LockTable], None]) -> None:
        with self._lock:
            if self._tables is None:
                self._tables = self._open()
            for table in list(self._tables):
                try:
                    work(table)
                except OSError as error:
                    self._tables.remove(table)
                    table.close()
                    self._cannot_use(table.folder, error)

    def _open(self) -> list[LockTable]:
        """All servers sort the folders alike, so that no two wait for each other's."""
        shared = Path(os.environ.get("AUTOLAUNCH_LOCK_DIR") or _HOST_FOLDER)
        tables: dict[tuple[int, int], LockTable] = {}
        for folder in (shared, self._state_folder):
            try:
                table = blocking.within(state.TIMEOUT_S, functools.partial(LockTable, folder))
                tables.setdefault(table.identity, table)
            except OSError as error:
                if folder is shared:  # A state folder that cannot be used has its own warning.
                    self._cannot_use(folder, error)
        return [tables[identity] for identity in sorted(tables)]

    def _cannot_use(self, folder: Path, error: OSError) -> None:
        self.warn(
            f"cannot take a lock on {folder} ({error.strerror or 'it does not answer'}), "
            "so another server may start on the same GPU at the same time"
        )


def _key(card: Gpu) -> int:
    """A card's index differs from one container to the next, and its UUID does not."""
    return zlib.crc32((card.uuid or card.bus_id or str(card.index)).encode()) % VALUES


def _pid_namespace() -> int | None:
    with contextlib.suppress(OSError):
        return namespaces.pid_namespace() % VALUES
    return None


def _claim(server: int, row: Mapping[int, int]) -> Claim:
    cards = {
        row[column]: row[column + 1] * MIB if column + 1 in row else None
        for column in row
        if column in _CARD_COLUMNS
    }
    pid = row.get(_PID) if row.get(_PID_NAMESPACE) == _pid_namespace() else None
    stage, ticket, heartbeat = (row.get(column, 0) for column in (_STAGE, _TICKET, _HEARTBEAT))
    return Claim(server, stage, ticket, heartbeat, row.get(_PORT), pid, cards)
