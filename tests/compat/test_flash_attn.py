import itertools

import pytest
from support.stand_ins import stand_in

torch = pytest.importorskip("torch")
attend = stand_in("flash_attn").flash_attn_varlen_qkvpacked_func
ENDS = [0, 6, 12, 12, 18, 19, 23, 29]


def plain_attention(qkv, scale, causal):
    results = []
    for start, stop in itertools.pairwise(ENDS):
        query, key, value = qkv[start:stop].double().unbind(1)
        scores = torch.einsum("qhc,khc->hqk", query, key) * scale
        if causal:
            scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
        results.append(torch.einsum("hqk,khc->qhc", scores.softmax(2), value))
    return torch.cat(results).to(qkv.dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("scale", "causal"), [(None, False), (0.7, True)])
def test_values_and_gradients(dtype, scale, causal):
    torch.manual_seed(0)
    qkv = torch.randn(29, 3, 2, 16).to(dtype).requires_grad_()
    with torch.autocast("cpu"):
        got = attend(qkv, torch.tensor(ENDS).int(), 8, softmax_scale=scale, causal=causal)
    wanted = plain_attention(qkv, scale or 0.25, causal)
    torch.testing.assert_close(got, wanted)
    gradient = torch.randn_like(got)
    torch.testing.assert_close(*(torch.autograd.grad(y, qkv, gradient) for y in (got, wanted)))


def test_dropout_and_no_rows():
    qkv, ends = torch.ones(29, 3, 2, 4), torch.tensor(ENDS)
    torch.manual_seed(0)
    assert attend(qkv, ends, 6, dropout_p=0.5).std() > 0.1
    assert attend(qkv[:0], ends[:1], 6).shape == (0, 2, 4)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"qkv": torch.ones(29, 2, 2, 4)}, ValueError),
        ({"cu_seqlens": torch.tensor([0, 5, 3, 29])}, ValueError),
        ({"cu_seqlens": torch.tensor(ENDS[:-1])}, ValueError),
        ({"max_seqlen": 5}, ValueError),
        ({"window_size": (2, 2)}, NotImplementedError),
    ],
)
def test_errors_name_the_argument(change, error):
    given = {"qkv": torch.ones(29, 3, 2, 4), "cu_seqlens": torch.tensor(ENDS), "max_seqlen": 29}
    with pytest.raises(error, match=next(iter(change))):
        attend(**given | change)
