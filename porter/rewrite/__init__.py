"""Rewriting one file. Analysis runs on `ast`; only the fragments that change are rebuilt and spliced back."""
