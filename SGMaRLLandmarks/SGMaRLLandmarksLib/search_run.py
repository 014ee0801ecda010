"""One search, stepped from a timer, because Python threads stall while Qt's event loop idles."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import qt

if TYPE_CHECKING:
    from sgmarl.trails import Step


class SearchRun:
    """Pulls one step at each tick, and ends with one call of `on_done` or `on_error`, unless it is stopped first."""

    def __init__(
        self,
        steps: Generator[Step, None, Any],
        on_step: Callable[[Step], None],
        on_done: Callable[[Any], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.steps, self.on_step, self.on_done, self.on_error = steps, on_step, on_done, on_error
        self.timer = qt.QTimer()
        self.timer.timeout.connect(self._advance)
        self.timer.start(0)

    def pace(self, milliseconds: int) -> None:
        """Leave at least this long between the starts of two steps."""
        self.timer.interval = milliseconds

    def stop(self) -> None:
        self.timer.stop()
        self.timer.timeout.disconnect(self._advance)
        self.steps.close()

    def _advance(self) -> None:
        try:
            self.on_step(next(self.steps))
        except StopIteration as end:
            self.stop()
            self.on_done(end.value)
        except Exception as error:
            self.stop()
            self.on_error(error)
