"""Progress bars for long work, silent unless standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

#: Where bars are drawn. The pytest plugin points this past its capture; `None` means standard error.
terminal: ContextVar[TextIO | None] = ContextVar("terminal", default=None)
_drawing: ContextVar[bool] = ContextVar("drawing", default=False)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield a function to call after each of `total` steps, or several. Only the outermost bar shows."""
    stream = terminal.get() or sys.stderr
    if total < 2 or _drawing.get() or stream is None or not stream.isatty():
        yield lambda steps=1: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(
        *columns, console=Console(file=stream), transient=True, redirect_stdout=False, redirect_stderr=False
    )
    token = _drawing.set(True)
    # The bar goes under the current line, which may hold pytest's dots; then the cursor returns.
    stream.write("\x1bD\x1bD\x1b[2A\x1b7\n")
    try:
        with bar:
            task = bar.add_task(escape(label), total=total)
            yield lambda steps=1: bar.advance(task, steps)
    finally:
        stream.write("\x1b8")
        stream.flush()
        _drawing.reset(token)
