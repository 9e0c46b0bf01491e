"""Policies for any keras-rl agent and any task: thresholded exploration, and limits on actions.

They are imported when first used, so that `rules` and `limit_state` can be had without keras-rl and TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
