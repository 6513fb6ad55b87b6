"""Proving a port by the command that starts its original: `porter migrate --run`.

command               what `--run` was given
trial                 the runs, from start to end
recording, checking   in the two scripts' processes: the models, a batch and the weights
statements, tracing   in both: which lines ran, and the values that they left
first_line, reach     what those traces show
"""
