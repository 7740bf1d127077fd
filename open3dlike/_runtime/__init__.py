"""Makes documented callables of the ops in a library."""
