"""docs/trusted.md lists all that the gate imports."""

import re
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[2]
GATE = "idxverify.check.gate"


def rows():
    """Each folder's trusted files, their stated lines, and the files that are only imported."""
    page = (ROOT / "docs" / "trusted.md").read_text("utf-8")
    for folder, trusted, lines, others in re.findall(
        r"^\| `([\w.]+)/` \|(.*)\| ([\d,]+) \|(.*)\|$", page, re.M
    ):
        paths = (
            [ROOT / "idxverify" / folder / f"{name}.py" for name in re.findall(r"`(.+?)`", cell)]
            for cell in (trusted, others)
        )
        yield next(paths), int(lines.replace(",", "")), next(paths)


def lines_in(paths):
    return sum(len(path.read_text("utf-8").splitlines()) for path in paths)


def test_the_page_lists_just_what_the_gate_imports():
    modules = {GATE, *grimp.build_graph("idxverify", cache_dir=None).find_upstream_modules(GATE)}
    files = {ROOT / f"{module.replace('.', '/')}.py" for module in modules}

    listed = {path for trusted, _, others in rows() for path in (*trusted, *others)}

    assert listed == {path for path in files if path.exists()}  # the rest are packages


def test_every_file_of_the_checker_is_trusted():
    trusted = {path for paths, _, _ in rows() for path in paths}

    assert set((ROOT / "idxverify" / "check").glob("[a-z]*.py")) <= trusted


def test_the_stated_sizes_are_right():
    [total] = re.findall(
        r"\| in all \| \| ([\d,]+) ", (ROOT / "docs" / "trusted.md").read_text("utf-8")
    )

    for trusted, stated, _ in rows():
        assert stated == pytest.approx(lines_in(trusted), rel=0.05), trusted[0].parent
    assert int(total.replace(",", "")) == pytest.approx(
        sum(lines_in(x) for x, _, _ in rows()), rel=0.05
    )
