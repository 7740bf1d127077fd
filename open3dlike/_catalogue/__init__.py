"""Op catalogues: reading them from several kinds of source, writing and comparing them."""
