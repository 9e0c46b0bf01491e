"""Starting TensorFlow without its log noise, in processes that kerasrl_fx owns."""

import os


def configure_tensorflow(threads: int | None = None) -> None:
    """Set up the import to come. The user's own settings win."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Its banner ignores the log level, and XLA does not use these kernels.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    if threads:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(threads))
