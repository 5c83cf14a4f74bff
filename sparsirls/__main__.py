"""Run the command line as ``python -m sparsirls``."""

import sys


def run() -> None:
    """Load the commands and run one. Until they are loaded, they cannot answer Ctrl-C."""
    try:
        from sparsirls.cli import main
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    main(prog_name="sparsirls")


if __name__ == "__main__":
    run()
