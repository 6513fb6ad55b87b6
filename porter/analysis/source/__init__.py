"""Python files and notebooks as their authors saved them."""
