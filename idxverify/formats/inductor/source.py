"""The file as a syntax tree, and each kernel in it with what its decorator says."""

import ast
import re
import textwrap
import warnings
from typing import Any, NamedTuple

from idxverify import limits
from idxverify.errors import InputError
from idxverify.formats.pasted import without_log_marks
from idxverify.formats.triton.names import INDUCTOR_HELPERS, LANGUAGE, LIBDEVICE, Function
from idxverify.formats.triton.values import NotModelledError

# What TORCH_LOGS=output_code puts before each line.
_LOG_PREFIX = re.compile(r"^.*\[__output_code\] ?", re.MULTILINE)
_NO_CODE = re.compile(r"^(?:[ \t]*```\w*|Output code(?: written to)?:.*)[ \t]*$", re.MULTILINE)
_MODULES = {
    "tl": LANGUAGE,
    "tl_math": LANGUAGE,
    "libdevice": LIBDEVICE,
    "triton_helpers": INDUCTOR_HELPERS,
}


class Kernel(NamedTuple):
    function: Function
    signature: dict[str, str]  # each parameter's type, such as "*fp32" or "constexpr"
    grid_type: str


def is_output_code(text: str) -> bool:
    return "async_compile" in text and "torch._inductor" in text


def parse_file(text: str) -> ast.Module:
    if len(text) > limits.FILE_CHARACTERS:
        raise InputError(f"A file is limited to {limits.FILE_CHARACTERS} characters.")
    text = "\n".join(text.removeprefix("\ufeff").replace("\xa0", " ").splitlines())
    return _parse(
        textwrap.dedent(_NO_CODE.sub("", _LOG_PREFIX.sub("", without_log_marks(text)))),
        first_line=1,
    )


def _parse(text: str, first_line: int) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.increment_lineno(ast.parse(text), first_line - 1)
    except SyntaxError as error:
        line = (error.lineno or 1) + first_line - 1
        raise InputError(f"Line {line}: this is not Python: {error.msg}.") from None
    except (RecursionError, MemoryError, ValueError) as error:
        raise InputError(f"The text cannot be read as Python: {error}.") from None


def kernels_in(tree: ast.Module) -> dict[str, Kernel | NotModelledError]:
    """By the name under which the wrapper calls each. Those for the CPU are not modelled."""
    found: dict[str, Kernel | NotModelledError] = {}
    for statement in tree.body:
        match statement:
            case ast.Assign(
                [ast.Name(name)], ast.Call(ast.Attribute(ast.Name("async_compile"), kind), args)
            ):
                if name in found:
                    raise InputError(
                        f"Line {statement.lineno} defines {name} again. Each graph has guards of "
                        "its own, so save each in a file of its own."
                    )
                found[name] = _kernel(kind, args, statement.lineno)
    return found


def _kernel(kind: str, args: list[ast.expr], line: int) -> Kernel | NotModelledError:
    match kind, args:
        case "triton", [ast.Constant(str() as name), ast.Constant(str() as text) as literal]:
            nodes = (x for x in _parse(text, literal.lineno).body if isinstance(x, ast.FunctionDef))
            outer: dict[str, Any] = dict(_MODULES)
            outer |= {node.name: Function(node, "", outer.__getitem__) for node in nodes}
            if isinstance(function := outer.get(name), Function):
                signature = _setting(function.node, "triton_meta", "signature")
                grid_type = _setting(function.node, "inductor_meta", "grid_type")
                if isinstance(signature, dict) and isinstance(grid_type, str):
                    return Kernel(function, signature, grid_type)
            return NotModelledError(f"line {line} has a kernel with no signature or no grid type")
    return NotModelledError(f"line {line} is not modelled: it is no Triton kernel")


def _setting(node: ast.FunctionDef, table: str, key: str) -> object:
    calls = (each for each in node.decorator_list if isinstance(each, ast.Call))
    for keyword in (x for call in calls for x in call.keywords if x.arg == table):
        entries = keyword.value
        for name, value in (
            zip(entries.keys, entries.values, strict=True) if isinstance(entries, ast.Dict) else ()
        ):
            if isinstance(name, ast.Constant) and name.value == key:
                try:
                    return ast.literal_eval(value)
                except (ValueError, TypeError):
                    return None
    return None
