"""Whole source trees: finding files, porting them, and writing the output."""
