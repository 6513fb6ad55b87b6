"""Which tensors may be empty, hold -inf, be float64 or have lost a NaN: where MindSpore's CPU kernels go wrong."""
