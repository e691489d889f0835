"""Lets `python -m service.cli` stand in for `recovery`."""

from service.cli import main

if __name__ == "__main__":
    main()
