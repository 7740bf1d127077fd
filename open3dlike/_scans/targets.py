"""Lets `icp` and `pose_confidence` take an Index or a VoxelMap as their target."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from open3dlike import Handle, ops, return_types

_ops: Any = vars(ops)["_internal"]
_icp = _ops.icp_onto_kept.named("icp", return_types.icp)
_pose_confidence = _ops.pose_confidence_on_kept.named("pose_confidence")

#: An index and a map, of which one is None.
Handles = tuple[Handle | None, Handle | None]


def accept_as_target(cls: type, lend: Callable[[Any], AbstractContextManager[Handles]]) -> None:
    """`lend` gives the handles of an instance for the length of a call."""

    @ops.icp.register(target=cls)
    def icp(source: Any, target: Any, *args: Any, **options: Any) -> Any:
        with lend(target) as handles:
            return _icp(source, *handles, *args, **options)

    @ops.pose_confidence.register(target=cls)
    def pose_confidence(source: Any, target: Any, *args: Any, **options: Any) -> Any:
        with lend(target) as handles:
            return _pose_confidence(source, *handles, *args, **options)
