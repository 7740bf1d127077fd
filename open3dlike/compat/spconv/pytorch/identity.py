"""A layer that does nothing."""

from torch import nn


class Identity(nn.Identity):
    """Returns its argument."""
