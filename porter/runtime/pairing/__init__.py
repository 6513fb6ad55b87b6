"""Which weight of a port stands for which of the original.

`rows` says what the table calls a layer's tensors in each framework, and `slots` applies that to one model.
`keys` pairs slots with the keys of a file or of another model. `structure` and `weights` also pair the layers of a
port that was written by hand, with other names and nesting.
"""
