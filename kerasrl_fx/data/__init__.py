"""From files or a seed to bars, and from bars to features. No TensorFlow."""
