"""Which tensors share memory, and who can see a write."""
