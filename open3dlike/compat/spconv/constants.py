"""spconv's settings."""

import os

#: The layout of the weights in checkpoints that are loaded: "RSCK", "RSKC", or today's "KRSC".
SAVED_WEIGHT_LAYOUT = os.environ.get("SPCONV_SAVED_WEIGHT_LAYOUT", "")

#: Has no effect.
SPCONV_USE_DIRECT_TABLE = True
