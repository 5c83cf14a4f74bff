"""Sparse recovery: the papers' iteration `irls`, and the tuned solver `recover`."""
