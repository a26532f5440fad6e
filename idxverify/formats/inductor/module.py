"""A whole file of output code."""

from dataclasses import dataclass

from idxverify.errors import InputError
from idxverify.expr import Expr
from idxverify.formats.inductor.launches import InductorLaunch
from idxverify.formats.inductor.source import Kernel, kernels_in, parse_file
from idxverify.formats.inductor.wrapper import Wrapper


@dataclass(frozen=True, eq=False, repr=False)
class InductorCode:
    """What `read_inductor` gives, for `check_program`."""

    text: str
    launches: tuple[tuple[str, InductorLaunch | str], ...]  # or why one is not modelled
    extents: tuple[Expr, ...]  # of the tensors that it takes

    def __repr__(self) -> str:
        kernels = {name for name, _ in self.launches}
        return f"<output code with {len(self.launches)} launches of {len(kernels)} kernels>"


def read_inductor(text: str) -> InductorCode:
    """Read the output code of `torch.compile`, as in `output_code.py` or a log. It is not run."""
    if not isinstance(text, str):
        raise InputError(f"Expected the text of the output code, not {type(text).__name__}.")
    if text.strip() and "\n" not in text.strip() and "=" not in text:
        raise InputError("Pass the text of the output code, not its path.")
    tree = parse_file(text)
    kernels = kernels_in(tree)
    wrapper = Wrapper(tree, kernels)
    if not wrapper.runs:
        raise InputError(
            "Found no launch of a kernel. Pass the whole of Inductor's output code, with its "
            "`async_compile.triton` definitions and its `call` function."
        )
    launches = (
        (
            run.kernel,
            InductorLaunch(kernel, run)
            if isinstance(kernel := kernels[run.kernel], Kernel)
            else str(kernel),
        )
        for run in wrapper.runs
    )
    return InductorCode(text, tuple(launches), tuple(wrapper.extents))
