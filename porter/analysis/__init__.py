"""What the names and values of a program are, from its syntax alone. Nothing here runs user code."""
