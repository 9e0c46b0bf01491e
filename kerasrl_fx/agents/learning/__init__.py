"""What algorithms share: schedules of updates, returns, losses and noise."""
