"""A progress line on standard error, for work that turns out to take a while."""

import sys
import time


class Progress:
    QUIET_SECONDS = 2.0

    def __init__(self, action: str, unit: str, total: int | None = None) -> None:
        self._action, self._unit, self._total = action, unit, total
        self._done, self._shown = 0, False
        self._due = time.monotonic() + self.QUIET_SECONDS
        self._rewrites = bool(sys.stderr) and (sys.stderr.isatty() or "ipykernel" in sys.modules)

    def __enter__(self) -> "Progress":
        return self

    def advance(self, amount: int = 1) -> None:
        is_first = not self._done  # tracing a graph makes even a tiny first batch slow
        self._done += amount
        if not is_first and time.monotonic() >= self._due:
            self._show(end="\r" if self._rewrites else "\n")
            self._due = time.monotonic() + (0.2 if self._rewrites else 10)

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self._show(end="\n")

    def _show(self, end: str) -> None:
        self._shown = True
        total = "" if self._total is None else f" of {self._total:,}"
        print(
            f"{self._action}: {self._done:,}{total} {self._unit}",
            end=end,
            file=sys.stderr,
            flush=True,
        )
