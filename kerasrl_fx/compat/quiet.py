"""Starting TensorFlow without its log noise, in processes that kerasrl_fx owns."""

import os


def silence_tensorflow() -> None:
    """Takes effect if TensorFlow is not imported yet. The user's own settings win."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Its banner ignores the log level, and XLA does not use these kernels.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
