"""Live progress on standard error: one moving line on a terminal, a line a step in a log."""

import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from iopath_bench.cli.console import console, show, tell

if TYPE_CHECKING:
    from rich.live import Live
    from rich.status import Status


_FIRST_SILENCE_S, _MAX_SILENCE_S = 20, 600


class Progress:
    def __init__(self, first_silence_s: float = _FIRST_SILENCE_S) -> None:
        self._console = console(stderr=True)
        self._began = time.monotonic()
        self._doing = self._detail = ""
        self._first_silence_s = first_silence_s
        self._step_ended = threading.Event()
        self._status: Status | None = None
        self._screen: Live | None = None

    def update(self, doing: str, detail: str) -> None:
        is_a_new_step = doing != self._doing
        self._doing, self._detail = doing, detail
        if self._console.is_interactive:
            if self._status is None:
                self._status = self._console.status("", refresh_per_second=4)
                self._status.start()
            self._status.update(Text.assemble(self._line(), (f"  {detail}", "dim")))
        elif is_a_new_step:
            self._step_ended.set()
            tell(self._line())
            self._step_ended = threading.Event()
            threading.Thread(target=self._remind, args=[self._step_ended], daemon=True).start()

    def redraw(self, screen: RenderableType) -> None:
        if not self._console.is_interactive:
            self._step_ended.set()
            show(screen, stderr=True)
            tell("")
            return
        if self._screen is None:
            from rich.live import Live

            self._screen = Live(console=self._console, auto_refresh=False, transient=True)
            self._screen.start()
        self._screen.update(screen, refresh=True)

    def close(self) -> None:
        self._step_ended.set()
        for display in (self._status, self._screen):
            if display is not None:
                display.stop()

    def _line(self) -> str:
        return f"{time.monotonic() - self._began:3.0f} s  {self._doing}"

    def _remind(self, step_ended: threading.Event) -> None:
        """A long step must not look like a hang, nor a soak of days flood the log."""
        silence_s = self._first_silence_s
        while not step_ended.wait(silence_s):
            with suppress(OSError):
                tell(f"{self._line()}: {self._detail.strip() or 'still running'}")
            silence_s = min(2 * silence_s, _MAX_SILENCE_S)
