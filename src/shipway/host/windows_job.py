"""A Windows job object, which ends all of a process's descendants, even those whose parent has gone."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import wintypes

import psutil

assert sys.platform == "win32"

START_SUSPENDED = 0x4
_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x101
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE


class _ExtendedLimits(ctypes.Structure):
    """The Windows structure JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priorities", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits", ctypes.c_size_t * 4),
    )


@contextmanager
def confined(process_id: int) -> Iterator[None]:
    """Put a suspended process into a job object and resume it.

    It and its descendants are killed when the block ends. The process has to be started suspended, so that none of its
    children can start outside the job.
    """
    job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
    process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, process_id))
    try:
        limits = _ExtendedLimits(flags=_KILL_ON_CLOSE)
        _kernel.SetInformationJobObject(job, _LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        _kernel.AssignProcessToJobObject(job, process)
        psutil.Process(process_id).resume()
        yield
    finally:
        _kernel.CloseHandle(process)
        _kernel.CloseHandle(job)
