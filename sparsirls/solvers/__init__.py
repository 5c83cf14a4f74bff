"""Iterations that recovery, imaging and regression share."""
