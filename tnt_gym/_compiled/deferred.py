"""Kernels that other kernels call through a pointer, so that only a world that needs them waits for their compiling.

A subroutine would be compiled into every caller, whether or not it is ever reached.
"""

import ctypes
from importlib import import_module
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, typing


class Deferred:
    """The kernels of a module that is not imported until `link`. Before that, a call does nothing and returns 0."""

    def __init__(self, module: str) -> None:
        self._module, self._linked = module, False
        self._declared: list[tuple[str, tuple[Any, ...], ctypes.c_void_p]] = []

    def declare(self, name: str, result: Any, *arguments: Any) -> Any:
        """Return what compiled code calls for the kernel of this name. Types are numba's, or classes of structs."""
        arguments = tuple(getattr(kind, "_numba_type_", kind) for kind in arguments)
        symbol, address = f"{self._module}.{name}", ctypes.c_void_p()
        llvm.add_symbol(symbol, ctypes.addressof(address))
        self._declared.append((name, arguments, address))

        def stand_in(*_: Any) -> Any:
            raise TypeError(f"only compiled code can call {name}")

        class Call(typing.templates.AbstractTemplate):
            key = stand_in

            def generic(self, given: Any, keywords: Any) -> Any:
                return result(*arguments)

        def call(context: Any, builder: Any, _: Any, values: Any) -> Any:
            kind = context.call_conv.get_function_type(result, arguments).as_pointer()
            cell = builder.module.globals.get(symbol) or ir.GlobalVariable(builder.module, kind, symbol)
            pointer, answer = builder.load(cell), cgutils.alloca_once(builder, context.get_value_type(result))
            builder.store(context.get_constant_null(result), answer)
            with cgutils.if_likely(builder, cgutils.is_not_null(builder, pointer)):
                builder.store(context.call_conv.call_function(builder, pointer, result, arguments, values)[1], answer)
            return builder.load(answer)

        typing.templates.infer_global(stand_in, types.Function(Call))
        extending.lower_builtin(stand_in, types.VarArg(types.Any))(call)
        return stand_in

    def link(self) -> None:
        """Compile the kernels, or load them from the cache."""
        if self._linked:
            return
        module = import_module(self._module)
        for name, arguments, address in self._declared:
            getattr(module, name).compile(arguments)
            compiled = getattr(module, name).overloads[arguments]
            address.value = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        self._linked = True
