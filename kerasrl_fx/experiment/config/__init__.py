"""What a run is asked to do: its settings, its strategies, the user's code and its folds."""
