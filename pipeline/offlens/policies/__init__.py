"""Trained policies: acting, their stored form, and ONNX."""
