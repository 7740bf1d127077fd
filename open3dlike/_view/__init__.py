"""`view`: an interactive figure of point clouds, on Plotly."""
