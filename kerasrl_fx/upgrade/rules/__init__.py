"""The rewrites, in the order in which they see each piece of code."""

from kerasrl_fx.upgrade.rules.environments import Environments
from kerasrl_fx.upgrade.rules.layers import Layers
from kerasrl_fx.upgrade.rules.models import Models
from kerasrl_fx.upgrade.rules.moves import Moves
from kerasrl_fx.upgrade.rules.optimizers import Optimizers

RULES = (Moves, Optimizers, Layers, Models, Environments)
