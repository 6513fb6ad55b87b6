"""A second look at a ported text, which takes out what porting has left with nothing to do.

It reads the new text, since a branch can only be moved once every rule has written into it.
"""
