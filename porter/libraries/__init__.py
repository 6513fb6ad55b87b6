"""Choosing what to copy of the libraries that a project imports, so that they are ported along with it."""
