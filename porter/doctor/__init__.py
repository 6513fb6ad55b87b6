"""Running the table's samples through the real converter, and both results through the installed frameworks."""
