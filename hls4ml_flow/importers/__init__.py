"""Model files from other tools, read into the network graph."""
