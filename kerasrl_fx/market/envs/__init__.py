"""The market as Gymnasium environments."""
