"""The one way in which hot loops are compiled and cached."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba

# Kernels that allocate nothing do without reference counts, which would cost more than their arithmetic.
FROM_PYTHON: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}
EACH_STEP: dict[str, Any] = {**FROM_PYTHON, "nogil": False}
"""For kernels so short that giving up the GIL would double their cost."""
TIGHT: dict[str, Any] = {**FROM_PYTHON, "no_cpython_wrapper": True}
"""For kernels that only other kernels call."""
INLINE: dict[str, Any] = {**TIGHT, "forceinline": True}

_OWN_IMPORT = re.compile(r"^from (tnt_(?:gym|agents)[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` on its first call and keep the code on disk. `options` are those of `numba.njit`.

    Numba notices edits to a kernel's own file only, so the cache is also keyed on every module of ours that this file
    imports, directly or not. A kernel may therefore use any kernel or constant that it can name.
    """
    if function is None:
        return partial(kernel, **options)
    compiled = numba.njit(**{"error_model": "numpy", "nogil": True, **options})(function)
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
