"""Kernels: the compiled functions that Python calls. `subroutines` has those that only compiled code calls."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.registry import CPUDispatcher

from tnt_gym._compiled.compiling import CompactCompiler, Compiler, compiling

FAST = {"nsz", "arcp", "contract", "afn", "reassoc"}
"""The `fastmath` flags that keep infinity and NaN meaningful."""
IN_PLACE: dict[str, Any] = {"_nrt": False}
"""For kernels that make no arrays. They do without reference counts, which would cost more than their arithmetic."""
COMPACT: dict[str, Any] = {**IN_PLACE, "pipeline_class": CompactCompiler}
"""For such kernels whose loops are short. They compile faster."""
ALLOCATING: dict[str, Any] = {"_nrt": True}
"""For a kernel that makes arrays, and is called by one that does not."""
EACH_STEP: dict[str, Any] = {**IN_PLACE, "nogil": False}
"""For kernels so short that giving up the GIL would double their cost."""

_DEFAULTS = {"nopython": True, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_OWN_IMPORT = re.compile(r"^from (tnt_(?:gym|agents)[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _Kernel(CPUDispatcher):
    def compile(self, sig: Any) -> Any:
        with compiling():
            return super().compile(sig)


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` on its first call and keep the code on disk. `options` are those of `numba.njit`.

    Numba notices edits to a kernel's own file only, so the cache is also keyed on every module of ours that this file
    imports, directly or not. A kernel may therefore use any kernel or constant that it can name.
    """
    if function is None:
        return partial(kernel, **options)
    pipeline = options.pop("pipeline_class", Compiler)
    compiled = _Kernel(function, targetoptions={**_DEFAULTS, **options}, pipeline_class=pipeline)
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"  # names the cache file
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled.enable_caching()
    return compiled


def entry_point(compiled: Any, *types: Any) -> Callable[[], Any]:
    """Return a getter for a kernel's code for these argument types, which it compiles at the first call.

    Finding that code by the types of the arguments would double the cost of a short kernel. It checks only item sizes.
    """
    return cache(partial(compiled.compile, types))


def entry_by_dtype(compiled: Any, dtypes: tuple[str, ...], *types: Any, layout: Any = "A") -> Callable[[Any], Any]:
    """Like `entry_point`, for a kernel that takes a flat array first. The getter takes that array's dtype.

    For any but these `dtypes` it gives a function that returns False, as the kernel must for values that it refuses.
    """

    @cache
    def entry(dtype: Any) -> Any:
        if dtype not in dtypes:
            return lambda *_: False
        return compiled.compile((numba.types.Array(numba.from_dtype(dtype), 1, layout), *types))

    return entry


@cache
def _fingerprint(module: str) -> str:
    """Return a hash of a loaded module's source, and of the fingerprints of our modules that it imports at its top."""
    source = Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")
    imported = [
        f"{home}.{name}" if f"{home}.{name}" in sys.modules else home
        for home, names in _OWN_IMPORT.findall(source)
        for name in re.findall(r"\w+", names)
    ]
    return hashlib.sha256("".join((source, *map(_fingerprint, dict.fromkeys(imported)))).encode()).hexdigest()[:12]
