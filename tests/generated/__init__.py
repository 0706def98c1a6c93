"""Seeded random graphs for the pass pipeline, with ONNX Runtime as the oracle."""
