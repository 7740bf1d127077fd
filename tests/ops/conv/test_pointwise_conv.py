import itertools

import numpy as np
import pytest
from support import FLOATS

from open3dlike import ops

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("dtype", FLOATS)
def test_it_is_a_matrix_product(dtype):
    rng, internal, counts = np.random.default_rng(0), ops._internal, [0, 1, 7, 32, 41, 96, 150]
    for rows, ins, outs in [*itertools.product([0, 1, 53], counts, counts), (1000, 200, 300)]:
        shapes = (ins, outs), (rows, ins), (rows, outs)
        weight, features, gradient = (rng.integers(-9, 9, each).astype(dtype) for each in shapes)
        for got, wanted in [
            (internal.pointwise_conv(weight, features), features @ weight),
            (
                internal.pointwise_conv_backprop_filter(weight, features, gradient),
                features.T @ gradient,
            ),
            (internal.pointwise_conv_backprop_input(weight, gradient), gradient @ weight.T),
        ]:
            np.testing.assert_array_equal(got, wanted, strict=True)
