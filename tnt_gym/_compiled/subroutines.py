"""Functions that only compiled code calls.

`numba.njit` would optimise each one and turn it into machine code, and then do both again in every caller. These are
only translated, and become machine code as part of the kernels that use them.
They cannot make arrays, but may return views.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from numba import extending, types
from numba.core import compiler, typing
from numba.core.registry import cpu_target

from tnt_gym._compiled.compiling import LeanCompiler, UnoptimisedFunctions

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}


class _Translated(UnoptimisedFunctions):
    """LLVM's intermediate code of one function. Only a kernel links it with what it calls."""

    inlined = False
    """Numba's own flag for this would have it compile `min` and the like once more."""

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if self.inlined and not function.is_declaration:
                function.attributes.add("alwaysinline")
        super().add_ir_module(ir_module)

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        """Return the libraries to link, each before those that it calls."""
        return [self, *dict.fromkeys(self._linking_libraries)]


def subroutine(function: Callable[..., Any] | None = None, /, *, fastmath: Any = False, inlined: bool = False) -> Any:
    """Let compiled code call `function`, with positional arguments. `fastmath` is as for `numba.njit`."""
    if function is None:
        return partial(subroutine, fastmath=fastmath, inlined=inlined)

    @cache
    def translate(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        context = cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {**_OPTIONS, "fastmath": fastmath})
        flags.no_compile, library = True, _Translated(context.codegen(), function.__name__)
        library.inlined = inlined
        translator = LeanCompiler(cpu_target.typing_context, context, library, arguments, None, flags, {})
        return translator.compile_extra(function)

    class Call(typing.templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return translate(tuple(map(types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        translated = translate(signature.args)
        context.add_linking_libs(translated.library.with_callees())
        return context.call_internal(builder, translated.fndesc, signature, values)

    typing.templates.infer_global(function, types.Function(Call))
    extending.lower_builtin(function, types.VarArg(types.Any))(call)
    return function


inline = partial(subroutine, inlined=True)
"""A subroutine that is always written out in its caller."""
