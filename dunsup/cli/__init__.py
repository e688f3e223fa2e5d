"""The command line: arguments in, tables out.

Numerical libraries are imported only once a command needs them, so that help comes at once.
"""

from dunsup.cli.entry import main

__all__ = ["main"]
