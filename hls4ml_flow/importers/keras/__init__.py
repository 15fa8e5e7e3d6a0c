"""Keras and QKeras models, from `reader` or `saved_model`. Keras itself is loaded on first use."""
