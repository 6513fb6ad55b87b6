"""One module a file format. Readers return tensors that are still in their files; writers stream them."""
