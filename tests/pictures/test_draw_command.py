import argparse
from pathlib import Path

import pytest

from idxverify import InputError
from idxverify.cli.draw import add_arguments, run_draw

DUMP = str(Path(__file__).parents[2] / "examples" / "split_then_pad.txt")


def drawn(path, *options):
    parser = argparse.ArgumentParser()
    parser.set_defaults(assume=[], syntax="python")
    add_arguments(parser.add_argument)
    result = run_draw(parser.parse_args([*options, "--output", str(path)]))
    assert result.data["output"] == str(path)
    return path.read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([DUMP], "keep 3 of 8 bounds"),
        ([DUMP, "--visits"], "under the plan"),
        ([DUMP, "--size", "i0=40", "--guard", "0 <= iS1 < i0"], "duplicate: 4"),
        (["--tile", "8,64", "--bytes", "2", "--swizzle", "3,3,3"], "[1, 0]: offset 72, bank 4"),
        (["--tile", "4x4", "--swizzle", "xor"], "[1, 0]: offset 5, bank 5"),
    ],
)
def test_the_command_saves_a_picture(tmp_path, options, expected):
    assert expected in drawn(tmp_path / "picture.svg", *options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either a dump or a --tile"),
        ([DUMP, "--tile", "4,4"], "either a dump or a --tile"),
        ([DUMP, "--bytes", "2"], "for a --tile"),
        ([DUMP, "--tensor", "T9"], "No tensor T9"),
        (["--tile", "4,4", "--visits"], "for a dump"),
    ],
)
def test_options_that_do_not_go_together_save_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        drawn(tmp_path / "picture.svg", *options)
    assert not list(tmp_path.iterdir())
