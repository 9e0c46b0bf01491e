"""The broker and the environments. No TensorFlow."""
