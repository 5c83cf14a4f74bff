"""Run the command line as ``python -m sparsirls``."""

from sparsirls.cli import main

if __name__ == "__main__":
    main(prog_name="sparsirls")
