"""Each feature beside its peer, in one run. See docs/speed.md."""
