"""What spconv defines without PyTorch."""

import enum


class ConvAlgo(enum.Enum):
    """Selects GPU code in the original, and has no effect here."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
