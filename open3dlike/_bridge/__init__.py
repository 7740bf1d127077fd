"""What every framework needs of an op. Nothing here imports one.

binding.py    the sizes of a call and the types of its results, without running it
plan.py       which gradient op serves which argument, and which results have no gradient
record.py     what a call keeps for its derivatives
derivatives.py  reverse mode, forward mode and higher orders, over a host's arrays
batching.py   one call for each item of a batch
"""
