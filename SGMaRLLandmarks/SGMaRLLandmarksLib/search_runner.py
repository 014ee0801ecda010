"""Searches, stepped from a timer, because Python threads stall while Qt's event loop idles."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import qt

if TYPE_CHECKING:
    from sgmarl.trails import Step


class SearchRunner:
    """Pulls one step at each tick. A search ends with one call of `on_done` or `on_error`, unless it is stopped first.

    One timer serves all searches, so that none is ever deleted from inside its own signal.
    """

    def __init__(
        self, on_step: Callable[[Step], None], on_done: Callable[[Any], None], on_error: Callable[[Exception], None]
    ) -> None:
        self.on_step, self.on_done, self.on_error = on_step, on_done, on_error
        self.steps: Generator[Step, None, Any] | None = None
        self.timer = qt.QTimer()
        self.timer.timeout.connect(self._advance)

    @property
    def busy(self) -> bool:
        return self.steps is not None

    def start(self, steps: Generator[Step, None, Any]) -> None:
        self.steps = steps
        self.timer.start()

    def pace(self, milliseconds: int) -> None:
        """Leave at least this long between the starts of two steps."""
        self.timer.interval = milliseconds

    def stop(self) -> None:
        self.timer.stop()
        self.steps = None

    def _advance(self) -> None:
        if self.steps is None:
            return
        try:
            self.on_step(next(self.steps))
        except StopIteration as end:
            self.stop()
            self.on_done(end.value)
        except Exception as error:
            self.stop()
            self.on_error(error)
