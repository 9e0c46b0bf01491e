"""keras-rl's agents as strategies. `entries` and `settings` import no TensorFlow; the rest waits for training."""
