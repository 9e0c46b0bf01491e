"""What runs any algorithm: the loop, the actor with its episodes, and the learner with its compiled step."""
