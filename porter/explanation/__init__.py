"""One API in words, for `explain`, `scan` and the reference."""
