"""The entry point of `python -m gpmr`."""

from gpmr.cli.main import main

if __name__ == "__main__":
    main()
