"""Stands in for the function of flash_attn that Point Transformer V3 calls."""

import itertools

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from open3dlike.compat._left_out import left_out

__version__ = "2.8.3"

flash_attn_func = left_out("flash_attn.flash_attn_func")
flash_attn_kvpacked_func = left_out("flash_attn.flash_attn_kvpacked_func")
flash_attn_qkvpacked_func = left_out("flash_attn.flash_attn_qkvpacked_func")
flash_attn_varlen_func = left_out("flash_attn.flash_attn_varlen_func")
flash_attn_varlen_kvpacked_func = left_out("flash_attn.flash_attn_varlen_kvpacked_func")
flash_attn_with_kvcache = left_out("flash_attn.flash_attn_with_kvcache")

_NAME = "flash_attn_varlen_qkvpacked_func"


def _sequence_lengths(qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int) -> list[int]:
    if qkv.ndim != 4 or qkv.shape[1] != 3 or not qkv.is_floating_point():
        raise ValueError(
            f"{_NAME}: qkv must be floats of shape [total, 3, heads, channels], "
            f"got {qkv.dtype} {list(qkv.shape)}"
        )
    ends = (
        cu_seqlens.tolist() if cu_seqlens.ndim == 1 and not cu_seqlens.is_floating_point() else []
    )
    lengths = [end - start for start, end in itertools.pairwise(ends)]
    if ends[:1] != [0] or ends[-1] != len(qkv) or min(lengths, default=0) < 0:
        raise ValueError(f"{_NAME}: cu_seqlens must be integers that ascend from 0 to {len(qkv)}")
    if max(lengths, default=0) > max_seqlen:
        raise ValueError(
            f"{_NAME}: max_seqlen is {max_seqlen}, but a sequence has {max(lengths)} rows"
        )
    return lengths


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor,
    cu_seqlens: Tensor,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Tensor:
    """Attention within each sequence of `qkv`, as `[total, heads, channels]` in its dtype.

    Sequence i has the rows from `cu_seqlens[i]` up to `cu_seqlens[i + 1]`.
    """
    left_out_options = {
        "window_size": tuple(window_size) != (-1, -1),
        "softcap": softcap != 0,
        "alibi_slopes": alibi_slopes is not None,
        "return_attn_probs": return_attn_probs,
    }
    for option, is_used in left_out_options.items():
        if is_used:
            left_out(f"{_NAME}'s option {option}")()
    lengths = filter(None, _sequence_lengths(qkv, cu_seqlens, max_seqlen))
    # Neighbouring sequences of one length form a batch.
    runs = [(len(list(run)), length) for length, run in itertools.groupby(lengths)]
    if not runs:
        return qkv[:, 2].clone()
    # Most CPUs have no half-precision arithmetic.
    wide = qkv.to(torch.promote_types(qkv.dtype, torch.float32)) if qkv.is_cpu else qkv
    results = []
    with torch.autocast(qkv.device.type, enabled=False):
        for run, rows in zip(
            runs, torch.split(wide, [count * length for count, length in runs]), strict=True
        ):
            query, key, value = torch.unflatten(rows, 0, run).permute(2, 0, 3, 1, 4)
            out = scaled_dot_product_attention(
                query, key, value, dropout_p=dropout_p, is_causal=causal, scale=softmax_scale
            )
            results.append(out.transpose(1, 2).flatten(0, 1).to(qkv.dtype))
        return torch.cat(results)
