"""A file for each algorithm: its agent, which holds the settings, and its learner, which holds the arithmetic."""
