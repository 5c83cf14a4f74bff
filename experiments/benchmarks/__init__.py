"""Speed against the fastest peer, to the same accuracy, in one run."""
