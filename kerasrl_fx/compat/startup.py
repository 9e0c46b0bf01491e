"""TensorFlow without its log noise and its leftovers, in processes that kerasrl_fx owns."""

import ctypes
import gc
import os
import platform

import wrapt


def configure_tensorflow(threads: int | None = None) -> None:
    """Set up the import to come. The user's own settings win."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Its banner ignores the log level, and XLA does not use these kernels.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # Otherwise the first of several workers takes all of a GPU's memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if threads:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(threads))
    # The import makes a million objects that last, and each full collection would spend half a second on them.
    gc.set_threshold(50_000)
    for library in ("rl", "numba"):
        wrapt.register_post_import_hook(lambda _: gc.freeze(), library)


def release_memory() -> None:
    """Compiling leaves some 30 MB a program in glibc's per-thread arenas, which never shrink by themselves."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
