"""The functions of `torch.nn.functional` that work on rows, for sparse tensors and fields."""

from collections.abc import Callable
from typing import Any

from torch.nn import functional

from open3dlike.compat.MinkowskiEngine._tensor import Rows

_ON_FEATURES = """
    alpha_dropout batch_norm celu dropout elu gelu glu gumbel_softmax hardshrink hardsigmoid
    hardswish hardtanh layer_norm leaky_relu linear log_softmax logsigmoid mish normalize prelu relu
    relu6 rrelu selu sigmoid silu softmax softmin softplus softshrink softsign tanh tanhshrink
    threshold
"""
_LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits cross_entropy hinge_embedding_loss kl_div
    l1_loss mse_loss multi_margin_loss multilabel_margin_loss multilabel_soft_margin_loss nll_loss
    poisson_nll_loss smooth_l1_loss soft_margin_loss
"""


def _wrap(name: str, is_loss: bool) -> Callable[..., Any]:
    function = getattr(functional, name)

    def on_features(input: Rows, *args: Any, **kwargs: Any) -> Any:
        result = function(input.F, *args, **kwargs)
        return result if is_loss else input._with(result)

    on_features.__name__ = on_features.__qualname__ = name
    on_features.__doc__ = f"`torch.nn.functional.{name}` of the features."
    return on_features


globals().update({name: _wrap(name, is_loss=False) for name in _ON_FEATURES.split()})
globals().update({name: _wrap(name, is_loss=True) for name in _LOSSES.split()})
