"""Two settings of memory management that speed up the CPU. They hold for a whole process, so only `cli` makes them."""

import atexit
import ctypes
import gc
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and every step then pays for their page faults again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)


def collect_seldom() -> None:
    """PyTorch's imports make a million objects. Searching them for garbage takes a third of a short command."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
