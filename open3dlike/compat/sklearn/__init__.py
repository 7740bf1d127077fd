"""Stands in for scikit-learn's neighbour searches and DBSCAN. See docs/switching/scipy.md."""
