"""The functions of each framework that a replay wraps."""
