"""Model files from other tools, read into the network graph.

`model.import_model` goes through these steps:

1. `opening` picks a reader in `keras`, `onnx` or `pytorch`, which gives a `Source`.
2. `layout` decides which rows and columns each of its inputs takes, which makes an `Autoencoder`.
3. `fit` runs that on healthy rows, to learn what it reconstructs and how well.
4. `score` adds the residual, and gives the `Network`.
5. `check` compares the network with the framework's own forward pass.
"""
