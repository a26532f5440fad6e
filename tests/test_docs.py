import importlib
import os
import re
import runpy
import shlex
from pathlib import Path

import pytest

import cuda_backend
from idxverify.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
# An example is a block of Python. What it prints is the block of text that follows it at once.
EXAMPLE = re.compile(r"```python\n(.*?)```\s*(?:```text\n(.*?)```)?", re.DOTALL)
EXAMPLES = {name: found for name, text in PAGES.items() if (found := EXAMPLE.findall(text))}
# In a console block, what a command prints runs up to the next prompt.
COMMANDS = [
    pytest.param(command, shown, id=f"{name}: {command}")
    for name, text in PAGES.items()
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL)
    for command, shown in re.findall(r"^\$ idxverify (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)
]
END_OF_EXAMPLE = "\f"


def without_trailing_space(text):
    return "\n".join(line.rstrip() for line in text.rstrip().split("\n"))


def printed_by(codes, folder, capsys):
    """What each prints, when they run in turn as one script. Triton reads its kernels' file."""
    script = folder / "example.py"
    script.write_text(f"print(end={END_OF_EXAMPLE!r})\n".join(codes), "utf-8")
    runpy.run_path(str(script))
    printed = capsys.readouterr().out.replace(f"{folder}{os.sep}", "")
    return list(map(without_trailing_space, printed.split(END_OF_EXAMPLE)))


@pytest.mark.parametrize("page", EXAMPLES)
def test_each_example_prints_what_its_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("IDXVERIFY_SIMULATE", str(int(not cuda_backend.gpu_available())))
    codes, shown = zip(*EXAMPLES[page], strict=True)

    printed = printed_by(codes, tmp_path, capsys)

    assert printed == list(map(without_trailing_space, shown))
    assert any(printed)
    assert not any(re.search(r"^\s*assert ", code, re.MULTILINE) for code in codes)


@pytest.mark.parametrize(("command", "shown"), COMMANDS)
def test_each_command_prints_what_its_page_shows(command, shown, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)

    main(shlex.split(command))

    assert without_trailing_space(capsys.readouterr().out) == without_trailing_space(shown)


@pytest.mark.parametrize(
    "module", ["idxverify", "cuda_backend", "idxverify.strategies", "idxverify.testing"]
)
def test_the_reference_lists_every_public_name(module):
    listed = set(re.findall(r"`(\w+)`", PAGES["api.md"]))

    assert set(importlib.import_module(module).__all__) <= listed


def test_the_reference_is_built_from_todays_docstrings():
    build = runpy.run_path(str(ROOT / "docs" / "build_api.py"))["build"]

    assert PAGES["api.md"] == build(), "Run `make api`."


def test_the_readmes_layer_runs_alone_and_takes_at_most_15_lines(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("IDXVERIFY_SIMULATE", str(int(not cuda_backend.gpu_available())))
    [(code, shown)] = [each for each in EXAMPLES["README.md"] if "@cuda_backend.jit" in each[0]]

    assert printed_by([code], tmp_path, capsys) == [without_trailing_space(shown)]
    assert 0 < len(shown.splitlines()) <= 15 - len(code.splitlines())
