"""Compiles C files into op libraries, and caches the builds."""
