from .limits import ActionChangeLimitedPolicy as ActionChangeLimitedPolicy
from .limits import ActionStepLimitedPolicy as ActionStepLimitedPolicy
from .limits import Limit as Limit
from .limits import attach as attach
from .limits import limits_in as limits_in
from .limits import observed_size as observed_size
from .thresholded import EpsGreedyCustomQPolicy as EpsGreedyCustomQPolicy
