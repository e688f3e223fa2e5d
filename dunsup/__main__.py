"""`python -m dunsup`."""

from dunsup.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
