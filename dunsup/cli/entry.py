"""Run one command, and turn whatever ends it into a message and an exit status."""

import io
import os
import signal
import sys
from collections.abc import Sequence

import cyclopts

from dunsup.cli import terminal
from dunsup.cli.commands import build_app
from dunsup.cli.options import with_implied_values
from dunsup.stopping import Terminated, stopping_cleanly
from dunsup.storage.locations import is_storage_error

_FAILED, _MISUSED = 1, 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `dunsup` with these arguments, or with the process's own, and return the exit status."""
    tokens = with_implied_values(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with stopping_cleanly(), terminal.notes():
            build_app(tokens)(tokens)
            sys.stdout.flush()
    except cyclopts.CycloptsError as error:
        command = " ".join(["dunsup", *(error.command_chain or ())])
        terminal.tell(f"Error: {error} See {command} --help.")
        return _MISUSED
    except BrokenPipeError:  # The reader, such as head, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILED
    except (KeyboardInterrupt, Terminated) as stop:
        terminal.tell("Stopped.")
        return getattr(stop, "code", 128 + signal.SIGINT)
    except Exception as error:
        if not (isinstance(error, ValueError | MemoryError) or is_storage_error(error)):
            raise
        terminal.tell(f"Error: {str(error) or 'The machine is out of memory.'}")
        return _FAILED
    return 0
