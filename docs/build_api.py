"""Rewrites docs/api.md, below its preamble, from the signatures and docstrings of the public names.

Docstrings and return types are read from the source, since their forms at run time differ between
versions of Python.
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MARKER = "<!-- `make api` writes everything below this line from the docstrings. -->\n"

# The names of `idxverify` by topic, with the topic's guide. Any that is left out comes last.
TOPICS = [
    (
        "Expressions",
        "claims.md",
        "Expr parse symbols all_of any_of where minimum maximum gcd ceildiv truncdiv truncmod "
        "from_sympy to_sympy to_c",
    ),
    (
        "Deciding claims",
        "claims.md",
        "prove prove_many prove_fits simplify side_conditions Context audit second_opinion "
        "IterMap Verdict",
    ),
    (
        "Domains and predicates",
        "predicates.md",
        "Domain Axis Bound plan_predicates Plan check_predicates baseline_predicates",
    ),
    ("Transforms", "transforms.md", "Transform Split Merge Resize Lemma"),
    (
        "Existing programs",
        "existing-programs.md",
        "read_nvfuser read_tvmscript Function copy_loops check_bounds detect_reshape",
    ),
    ("Whole programs", "checking-programs.md", "check_program Report"),
    ("Triton and Inductor", "triton.md", "check_triton read_inductor InductorCode"),
    ("Fusions", "kernels.md", "tensor Tensor Fusion simulate"),
    (
        "Array operations",
        "kernels.md",
        "reshape permute_dims expand_dims squeeze broadcast_to concat pad roll flip stack take "
        "take_along_axis arange astype abs clip round floor ceil exp expm1 log log1p sqrt sin cos "
        "tanh erf sum mean max min argmax argmin",
    ),
    ("Schedules", "schedules.md", "Schedule id_graphs promote_loops split_checks"),
    (
        "Shared memory",
        "shared-memory.md",
        "Cute swizzle bank_conflicts SharedAccess choose_swizzle",
    ),
    ("Layouts", "layouts.md", "Layout"),
    ("Pictures", "pictures.md", "draw draw_visits draw_banks"),
    ("Errors", None, "InputError ScheduleError"),
]
OTHER_MODULES = [
    ("Running on a GPU", "jit.md", "cuda_backend"),
    ("Hypothesis strategies", "testing.md", "idxverify.strategies"),
    ("Assertions", "testing.md", "idxverify.testing"),
]


def sections():
    """The title, guide, module and names of each."""
    found = [(title, guide, "idxverify", names.split()) for title, guide, names in TOPICS]
    placed = {name for *_, names in found for name in names}
    if rest := [name for name in public_names("idxverify") if name not in placed]:
        found.append(("Other names", None, "idxverify", rest))
    return found + [(*heading, module, public_names(module)) for *heading, module in OTHER_MODULES]


def public_names(module):
    return importlib.import_module(module).__all__


def definition(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def description(value):
    """Its docstring, with what Markdown would take for a tag or for emphasis escaped."""
    parts = re.split(r"(`[^`]*`)", ast.get_docstring(definition(value)) or "")
    parts[::2] = [re.sub(r"([<*])", r"\\\1", prose) for prose in parts[::2]]
    return "".join(parts)


def parameters(function):
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def result(function, separator=" -> "):
    """The type that it returns, unless that says nothing."""
    node = definition(function).returns
    text = str(node.value) if isinstance(node, ast.Constant) else node and ast.unparse(node)
    return "" if text in (None, "None", "Any") else separator + text


def members(cls):
    """A list item for each public method and property, with those from this project's bases."""
    bases = [c for c in cls.__mro__ if c.__module__.startswith(("idxverify", "cuda_backend"))]
    found = {name: value for base in reversed(bases) for name, value in vars(base).items()}
    for name, value in found.items():
        if name.startswith("_") and name != "__call__":
            continue
        if isinstance(value, property | functools.cached_property):
            function = value.fget if isinstance(value, property) else value.func
            heading = name + result(function, ": ")
        elif inspect.isfunction(function := getattr(value, "__func__", value)):
            heading = name + parameters(function) + result(function)
        else:
            continue
        text = textwrap.indent(description(function), "  ")
        yield f"- `{heading}`" + (f"<br>\n{text}" if text else "")


def class_entry(name, cls):
    body = definition(cls).body
    if any(isinstance(node, ast.FunctionDef) and node.name == "__init__" for node in body):
        name += parameters(cls.__init__)
    if dataclasses.is_dataclass(cls):
        declared = [field.name for field in dataclasses.fields(cls)]
    else:
        declared = [node.target.id for node in body if isinstance(node, ast.AnnAssign)]
    attributes = ", ".join(f"`{each}`" for each in declared if not each.startswith("_"))
    return [
        f"`class {name}`",
        description(cls),
        attributes and f"Attributes: {attributes}.",
        "\n".join(members(cls)),
    ]


def entry(name, value):
    """Its paragraphs, of which some may be empty."""
    if inspect.isclass(value):
        return [f"### `{name}`", *class_entry(name, value)]
    return [f"### `{name}`", f"`{name}{parameters(value)}{result(value)}`", description(value)]


def build():
    """The page as it should be."""
    index, paragraphs = ["| Topic | Module | Names |", "|---|---|---|"], []
    for title, guide, module, names in sections():
        anchor, listed = title.lower().replace(" ", "-"), ", ".join(f"`{n}`" for n in names)
        index.append(f"| [{title}](#{anchor}) | `{module}` | {listed} |")
        pointer = f" See also [the guide]({guide})." if guide else ""
        paragraphs += [f"## {title}", f"These are in `{module}`.{pointer}"]
        for name in names:
            paragraphs += entry(name, getattr(importlib.import_module(module), name))
    preamble = PAGE.read_text("utf-8").partition(MARKER)[0]
    return preamble + "\n".join([MARKER, *index, ""]) + "".join(f"\n{p}\n" for p in paragraphs if p)


if __name__ == "__main__":
    PAGE.write_text(build(), "utf-8")
