"""What the Python tests share: the programs, model builders, and ONNX Runtime as an outside opinion."""
