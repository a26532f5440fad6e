import json
import subprocess
import sys
from pathlib import Path

import pytest

from idxverify.cli import main

DUMP = str(Path(__file__).parents[2] / "examples" / "split_then_pad.txt")
PADDED_MERGE = """
T1_l_float[iS3{5}]
 logical domain : (iS0{2}, iS1{2})
  Merge: iS0{2} and iS1{2} -> iS2{4}
  Resize: iS2{4} by 1 and 0 -> iS3{5}
 loop domain : (iS3{5})
"""


def as_json(capsys, *arguments):
    status = main([*arguments, "--json"])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "status", "printed"),
    [
        (["(i*n + j) // n == i", "--assume", "0 <= j < n"], 0, "PROVED"),
        (["(i*n + j) // n == i", "--assume", "0 <= j <= n"], 1, "REFUTED"),
        (
            ["x*x*x + y*y*y != z*z*z", "--assume", "x > 0 and y > 0", "--budget", "1000"],
            3,
            "UNKNOWN",
        ),
    ],
)
def test_the_exit_status_is_the_verdict(capsys, arguments, status, printed):
    assert main(["prove", *arguments]) == status
    assert capsys.readouterr().out.startswith(printed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prove", "x +* 1"], "Column 4"),
        (["prove", "x > 0", "--assume", "x > 1", "--assume", "x < 1"], "No values meet"),
        (["check", "no-such-file"], "Cannot read no-such-file"),
        (["check", DUMP, "--tensor", "T9"], "The dump has T1"),
        (["run", DUMP, "--size", "k=3"], "no size k"),
        (["run", DUMP, "--size", "i0=0"], "No values meet"),
        (["run", DUMP, "--size", "i0=10000000000", "--simulate"], "limited to"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_a_counterexample_comes_as_json(capsys):
    status, result = as_json(capsys, "prove", "x % 4 < 3")
    assert (status, result["status"], result["counterexample"]["x"] % 4) == (1, "refuted", 3)


def test_check_sets_the_plan_beside_nvfusers_rules(capsys):
    status, result = as_json(capsys, "check", DUMP)
    plan = result["tensors"]["T1"]
    assert (status, len(plan["kept"]), plan["baseline"]["comparisons"]) == (0, 3, 2)
    assert plan["baseline"]["commit"] == "81c4b22"
    assert plan["baseline"]["verdict"]["status"] == "refuted"  # it has no guard for the pad
    assert plan["coverage"]["status"] == "proved"


def test_check_prints_a_guard_that_is_safe_in_c():
    command = [sys.executable, "-m", "idxverify", "check", "-"]
    printed = subprocess.run(
        command, input=PADDED_MERGE, capture_output=True, text=True, check=True
    )
    assert "in C: if (iS3 >= 1)" in printed.stdout


def test_run_counts_the_visits_and_says_where(capsys):
    status, result = as_json(capsys, "run", DUMP, "--size", "i0=70", "--simulate")
    ran = result["tensors"]["T1"]
    assert (status, ran["ran_on"]) == (0, "simulator")
    assert ran["visits"] == {"once": 70, "never": 0, "more_than_once": 0}


def test_simplify_prints_the_cheaper_form(capsys):
    assert main(["simplify", "(i*n + j) % n", "--assume", "0 <= j < n"]) == 0
    assert capsys.readouterr().out == "j\n"


def test_prove_names_the_subexpression_that_overflows(capsys):
    facts = ["--assume", "1 <= n <= 2147483647"]
    status, result = as_json(capsys, "prove", "(n + 127) // 128", "--fits", "int32", *facts)
    assert (status, result["details"]) == (1, ["n + 127 is 2147483648"])


def test_prove_exports_smtlib_and_asks_z3_alone(capsys):
    status, result = as_json(capsys, "prove", "x % 2 < 2", "--smtlib", "--z3-alone")
    assert (status, result["method"]) == (0, "Z3 alone")
    assert "(check-sat)" in result["smtlib"]


def test_a_bad_option_is_an_error_in_json_too(capsys):
    assert main(["prove", "x > 0", "--budget", "abc", "--json"]) == 2
    assert json.loads(capsys.readouterr().out)["status"] == "error"


SCRIPT = DUMP.replace("split_then_pad", "flatten_or_transpose")


def test_reshape_gives_a_verdict_for_each_function(capsys):
    status, result = as_json(capsys, "reshape", SCRIPT)

    assert status == 1
    assert [f["status"] for f in result["functions"].values()] == ["proved", "refuted"]
    assert main(["reshape", SCRIPT, "--assume", "n == 1"]) == main(["check", SCRIPT]) == 0


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--guard", "iS3 < 32"], 0),
        (["--guard", "iS0 >= 0LL && iS0 < i0", "--syntax", "c"], 1),
        (["--guard", "iS99 < 32"], 2),
        (["--hoist", "1", "--guard", "iS1 < 2"], 1),
    ],
)
def test_check_judges_the_authors_guard(options, status, tmp_path):
    (dump := tmp_path / "dump.txt").write_text(
        """T1_l[iS1{4}, iS3{64}]
        logical domain : (iS0{i0})
        Outer split: iS0{i0} by factor 4 -> iS1{4}, iS2{32}
        Resize: iS2{32} by 0 and 32 -> iS3{64}
        loop domain : (iS1{4}, iS3{64})"""
    )

    assert main(["check", str(dump), "--assume", "i0 == 128", *options]) == status


def test_simplify_answers_c_in_c(capsys):
    assert (
        main(["simplify", "(i * 8LL + threadIdx.x) % 4", "--assume", "i >= 0", "--syntax", "c"])
        == 0
    )
    assert capsys.readouterr().out == "threadIdx.x % 4\n"
