"""Run one command, and turn whatever ends it into a message and an exit status."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import cyclopts

from dunsup.cli import terminal
from dunsup.cli.commands import build_app
from dunsup.cli.options import with_bare_text

_FAILED, _MISUSED = 1, 2
_STOPPING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `dunsup` with these arguments, or with the process's own, and return the exit status."""
    tokens = with_bare_text(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _interruptible(), terminal.notes():
            build_app(tokens)(tokens)
            sys.stdout.flush()
    except cyclopts.CycloptsError as error:
        command = " ".join(["dunsup", *(error.command_chain or ())])
        terminal.tell(f"Error: {error} See {command} --help.")
        return _MISUSED
    except BrokenPipeError:  # The reader, such as head, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILED
    except (ValueError, OSError, MemoryError) as error:
        terminal.tell(f"Error: {str(error) or 'The machine is out of memory.'}")
        return _FAILED
    except KeyboardInterrupt as stop:
        terminal.tell("Stopped.")
        return 128 + (stop.args[0] if stop.args else signal.SIGINT)
    return 0


@contextmanager
def _interruptible() -> Iterator[None]:
    """Have a batch system's SIGTERM unwind the job as Ctrl-C does, so that it cleans up."""

    def stop(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    is_main = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, stays so.
    heeded = [
        number for number in _STOPPING if is_main and signal.getsignal(number) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
