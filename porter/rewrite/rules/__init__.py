"""One rule a file, for what a table row cannot say. `porter.rewrite.rule` shows how to write one.

Every file here is found without being listed, and its docstring is its entry in docs/reference/rules.md.
"""
