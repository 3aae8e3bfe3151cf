"""Functions that only compiled code calls.

`numba.njit` would optimise each one and turn it into machine code, and then do both again in every caller. These are
only translated, and become machine code as part of the kernels that use them.
They cannot make arrays, but may return views.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from numba import extending, types
from numba.core import compiler, compiler_machinery, typed_passes, typing
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target

from tnt_gym._compiled.compiling import Compiler

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}


class _Translated(JITCodeLibrary):
    """LLVM's intermediate code, for callers to link."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _InferTypes(compiler_machinery.FunctionPass):
    """Numba's own pass refuses to return a view without counting references to it."""

    _name = "tnt_gym_infer_types"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        found = typed_passes.type_inference_stage(state.typingctx, state.targetctx, state.func_ir, state.args, None, {})
        state.typemap, state.return_type, state.calltypes, state.typing_errors = found
        return True


class _Translator(Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        usual = typed_passes.NopythonTypeInference
        pipeline.passes = [(_InferTypes if kind is usual else kind, name) for kind, name in pipeline.passes]
        pipeline.finalize()
        return [pipeline]


def subroutine(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Let compiled code call `function`, with positional arguments. `options` are those of `numba.njit`."""
    if function is None:
        return partial(subroutine, **options)

    @cache
    def translate(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        context = cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {**_OPTIONS, "fastmath": False, "forceinline": False, **options})
        flags.no_compile, library = True, _Translated(context.codegen(), function.__name__)
        translator = _Translator(cpu_target.typing_context, context, library, arguments, None, flags, {})
        return translator.compile_extra(function)

    class Call(typing.templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return translate(tuple(map(types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        translated = translate(signature.args)
        context.add_linking_libs([translated.library])
        return context.call_internal(builder, translated.fndesc, signature, values)

    typing.templates.infer_global(function, types.Function(Call))
    extending.lower_builtin(function, types.VarArg(types.Any))(call)
    return function


inline = partial(subroutine, forceinline=True)
"""A subroutine that is always written out in its caller."""
