"""What a replay must know about each framework."""
