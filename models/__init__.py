"""Autoencoder definitions and the simulated machine."""
