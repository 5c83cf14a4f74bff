"""Scripts that reproduce papers and measure speed. They are not part of the package."""
