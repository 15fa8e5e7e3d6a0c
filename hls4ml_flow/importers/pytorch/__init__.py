"""PyTorch modules and state dicts, which are read through their ONNX export."""
