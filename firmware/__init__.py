"""Hand-written RTL, HLS sources and templates."""
