"""The wait at the first run: keeping it short, and saying what it is for."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import compiler, config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock

NOTICE = "tnt-gym is compiling its hot loops. That happens once: later runs reuse the result."
SILENT_SECONDS = 1.0
"""Compiling that takes no longer than this in all goes unremarked."""


class _Wait:
    seconds = 0.0
    told = False


@contextmanager
def compiling() -> Iterator[None]:
    """Compile without the garbage collector, which would take a fifth of the time.

    `NUMBA_DISABLE_JIT` is set aside meanwhile. It is for debugging one's own code, and ours cannot run uncompiled.
    """
    settings: Any = config
    with global_compiler_lock:
        collecting, disabled, settings.DISABLE_JIT = gc.isenabled(), settings.DISABLE_JIT, False
        gc.disable()
        try:
            yield
        finally:
            settings.DISABLE_JIT = disabled
            if collecting:
                gc.enable()


class _Optimised(JITCodeLibrary):
    """Machine code. Numba optimises twice to prune reference counts, so code without those is optimised once."""

    def _optimize_final_module(self) -> None:
        manager: Any = self._codegen._module_pass_manager()
        if isinstance(manager, tuple):
            manager[0].run(self._final_module, manager[1])
        else:  # before numba 0.62
            manager.run(self._final_module)


class Compiler(compiler.Compiler):
    """Numba's compiler, which tells the user once when the wait gets long. Code from the cache does not pass here."""

    def __init__(self, typingctx: Any, targetctx: Any, library: Any, *rest: Any) -> None:
        super().__init__(typingctx, targetctx, library, *rest)
        state: Any = self.state
        if library is None and not state.flags.nrt:
            state.library = _Optimised(targetctx.codegen(), "kernel")
            state.library.enable_object_caching()

    def compile_extra(self, func: Any) -> Any:
        started, before = time.perf_counter(), _Wait.seconds
        try:
            return super().compile_extra(func)
        finally:
            _Wait.seconds = max(_Wait.seconds, before + time.perf_counter() - started)  # callees are in this time
            if _Wait.seconds > SILENT_SECONDS and not _Wait.told:
                _Wait.told = True
                print(NOTICE, file=sys.stderr, flush=True)
