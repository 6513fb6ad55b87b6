"""PyTorch's storage: which values share memory, and whether anything can see a change in place.

`sharing` knows one step: the operands whose memory an expression uses, and what a call keeps or hands out.
`lifetimes` orders the uses of a variable. `ownership` follows both through variables and functions.
"""
