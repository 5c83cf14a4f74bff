"""One script for each experiment. Each has ``draw(quick)``, which returns a figure."""
