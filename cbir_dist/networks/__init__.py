"""Pretrained transformers, run by ONNX Runtime. Their graphs are built from the weights, with no PyTorch."""
