"""ONNX models, from `reader`. PyTorch modules and TensorFlow graphs come this way too."""
