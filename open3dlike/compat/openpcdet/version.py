"""The file that OpenPCDet's setup would write."""

__version__ = "0.6.0"
