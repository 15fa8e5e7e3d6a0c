"""Features from waveforms: what is measured, and its float definition."""
