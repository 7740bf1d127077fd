"""Stand-ins for the compiled modules of OpenPCDet 0.6."""
