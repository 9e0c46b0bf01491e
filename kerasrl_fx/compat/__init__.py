"""The only code that knows the quirks of keras-rl2, gym and TensorFlow versions."""
