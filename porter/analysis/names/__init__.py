"""Scopes, imports and classes: what a name stands for."""
