"""Walking forward: settings, folds, jobs, the run's folder, `run` and `tune`."""
