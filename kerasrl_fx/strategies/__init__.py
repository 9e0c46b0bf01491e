"""What can be judged: baselines, rules, the planner, agents with their parts, and agents from elsewhere."""
