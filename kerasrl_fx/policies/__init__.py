"""Policies for any keras-rl agent and any task: thresholded exploration, and limits on actions."""

from kerasrl_fx.policies.limits import ActionChangeLimitedPolicy, ActionStepLimitedPolicy, attach, observed_size
from kerasrl_fx.policies.thresholded import EpsGreedyCustomQPolicy

__all__ = ["ActionChangeLimitedPolicy", "ActionStepLimitedPolicy", "EpsGreedyCustomQPolicy", "attach", "observed_size"]
