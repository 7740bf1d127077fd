"""Stands in for torch_cluster."""

from open3dlike.compat._left_out import left_out
from open3dlike.compat.torch_cluster.fps import fps
from open3dlike.compat.torch_cluster.grid import grid_cluster
from open3dlike.compat.torch_cluster.knn import knn, knn_graph
from open3dlike.compat.torch_cluster.nearest import nearest
from open3dlike.compat.torch_cluster.radius import radius, radius_graph

graclus_cluster = left_out("torch_cluster.graclus_cluster")
neighbor_sampler = left_out("torch_cluster.neighbor_sampler")
random_walk = left_out("torch_cluster.random_walk")

__version__ = "1.6.3"
__all__ = [
    "fps",
    "graclus_cluster",
    "grid_cluster",
    "knn",
    "knn_graph",
    "nearest",
    "neighbor_sampler",
    "radius",
    "radius_graph",
    "random_walk",
]
