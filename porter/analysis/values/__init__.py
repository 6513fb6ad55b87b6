"""What kind of value an expression has."""
