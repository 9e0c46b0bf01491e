"""A Bayesian forecast of coming moves, and planning on it. Nothing here needs TensorFlow."""
