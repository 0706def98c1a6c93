"""How far a job is, told to a listener or drawn as a bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`stage` is uploading, queued, one of the job's own, or downloading; `fraction` is how much of it is done."""

    stage: str
    fraction: float


Listener = Callable[[Progress], None]
# A listener; or whether to draw a bar, where None means in a terminal or a notebook.
Watcher = Listener | bool | None


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def listening(watcher: Watcher) -> Iterator[Listener | None]:
    if callable(watcher):
        yield watcher
    elif watcher or (watcher is None and _is_interactive()):
        with _bar() as listener:
            yield listener
    else:
        yield None


@contextmanager
def _bar() -> Iterator[Listener]:
    from tqdm import tqdm

    with tqdm(total=1, leave=False, miniters=0, bar_format="{desc:<12}{percentage:4.0f}% |{bar:20}| {elapsed}") as bar:

        def draw(progress: Progress) -> None:
            bar.n, stage = min(progress.fraction, 1), printable(progress.stage)
            if stage == bar.desc:
                bar.update(0)  # draws at most ten times a second
            else:
                bar.set_description_str(stage)

        yield draw
