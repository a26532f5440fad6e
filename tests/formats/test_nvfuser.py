import re
import textwrap

import pytest
from oracles import box, edges_of, python_value

import idxverify as iv

TILED = """\
T5_l_float[iblockIdx.x43{( ceilDiv(( i0 * i2 ), 8) )}, ithreadIdx.x44{8}] ca_pos( 2 )
 logical domain : (iS40{i0}, iS41{i2})
 contiguity: t t
  Merge: iS40{i0} and iS41{i2} -> iS42{( i0 * i2 )}
  Split: iS42{( i0 * i2 )} by factor 8 -> iblockIdx.x43{( ceilDiv(( i0 * i2 ), 8) )}, \
ithreadIdx.x44{8}
 loop domain : (iblockIdx.x43{( ceilDiv(( i0 * i2 ), 8) )}, ithreadIdx.x44{8})
"""
SPLIT = """\
T2_g_float[iS8{3}, iS9{4}]
 logical domain : (iS7{10})
  Split: iS7{10} by factor 4 -> iS8{3}, iS9{4}
 loop domain : (iS8{3}, iS9{4})
"""


def forward_resize(left, right):
    """A tensor that loops over its root axis, so the resize points from the loop to the logical."""
    resized = f"iS31{{{10 + left + right}}}rf"
    return f"""
        T4_l_float[iS30{{10}}rf]
         root domain : (iS30{{10}}rf)
          Resize: iS30{{10}}rf by {left} and {right} -> {resized}
         logical domain : ({resized})
         loop domain : (iS30{{10}}rf)
    """


def test_axes_keep_their_printed_names_and_symbolic_extents():
    domain = iv.read_nvfuser(TILED)["T5"]

    assert [axis.name for axis in domain.logical] == ["iS40", "iS41"]
    assert [axis.name for axis in domain.loop] == ["iblockIdx.x43", "ithreadIdx.x44"]
    assert [python_value(axis.extent, {"i0": 3, "i2": 7}) for axis in domain.loop] == [3, 8]
    assert edges_of(iv.plan_predicates(domain).kept) == {("iS42", "upper")}


def test_assumptions_reach_the_domains_that_are_read():
    domain = iv.read_nvfuser(TILED, assume="i2 % 8 == 0")["T5"]

    assert iv.plan_predicates(domain).kept == ()


def test_predicates_may_name_a_bound_axis_as_cuda_does():
    domain, index = iv.read_nvfuser(TILED)["T5"], "blockIdx.x * 8 + threadIdx.x"

    assert iv.check_predicates(domain, f"{index} < i0 * i2").status == "proved"
    assert iv.check_predicates(domain, f"{index} <= i0 * i2").status == "refuted"


def test_each_tensor_of_a_dump_gets_its_own_domain():
    assert list(iv.read_nvfuser(f"{TILED}\n{SPLIT}\n{TILED}")) == ["T5", "T2"]


@pytest.mark.parametrize(
    "pasted",
    [
        textwrap.indent(TILED, "  // "),
        textwrap.indent(TILED, "> "),
        f"Here it is:\n```\n{TILED}```\nAny ideas?",
        "\ufeff" + TILED.replace("\n", "\r\n"),
        textwrap.fill(
            TILED, 50, initial_indent="// ", subsequent_indent="// ", break_on_hyphens=False
        ),
        TILED.replace("logical domain", "root domain").replace("loop domain", "leaf domain"),
    ],
    ids=["comment", "quote", "fence", "windows", "rewrapped", "older names"],
)
def test_the_way_a_dump_was_pasted_does_not_matter(pasted):
    assert str(iv.read_nvfuser(pasted)["T5"]) == str(iv.read_nvfuser(TILED)["T5"])


@pytest.mark.parametrize(("left", "right"), [(2, 1), (-2, -3), (-1, 4), (3, -2)])
def test_a_forward_resize_reads_as_the_inverse_of_a_resize(left, right):
    read = iv.read_nvfuser(forward_resize(left, right))["T4"]
    built = iv.Domain([10]).resize(0, left, right).inverse()
    live = [i for i in range(10) if 0 <= i + left < 10 + left + right]

    for domain in (read, built):
        plan, name = iv.plan_predicates(domain), domain.loop[0].name
        guard = iv.all_of(plan.conditions)

        assert [p[name] for p in box(**{name: range(10)}) if python_value(guard, p)] == live
        assert len(plan.kept) == (left < 0) + (right < 0)
        assert plan.coverage.status == ("refuted" if max(left, right) > 0 else "proved")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (SPLIT, "nothing of the kind", "Found no tensor"),
        ("T2_g_float[iS8{3}, iS9{4}]", "", "Line 2: .* belongs to no tensor"),
        ("[iS8{3}, iS9{4}]", "[iS9{4}, iS8{3}]", "header and its loop domain disagree"),
        ("Split: iS7{10} by factor 4 -> iS8{3}, iS9{4}", "", "does not say how T2 gets iS8, iS9"),
        ("(iS7{10})", "(iS7{10}, iS6{2})", "Line 2: No loop of T2 runs over iS6"),
        ("iS8{3}", "iS8{2}", "iS8 prints extent 2, but it is 3"),
        ("factor 4", "factor 0", "Line 3: iS7 is split by 0"),
        ("by factor", "with", "Line 3: Cannot read this Split"),
        ("Split:", "Partition:", "Line 3: The transform Partition is not supported"),
        ("{10}", "{10 +}", "Cannot read an extent"),
        (SPLIT, SPLIT + SPLIT.replace("{10}", "{11}"), "Line 5: T2 is printed twice"),
    ],
    ids=range(11),
)
def test_a_damaged_dump_is_refused_with_its_cause(old, new, message):
    with pytest.raises(iv.InputError, match=message):
        iv.read_nvfuser(SPLIT.replace(old, new))


OLD_AND_BARE = "T0_g[iS0{5}]\n root domain : (iS0{5})\n"


@pytest.mark.parametrize(
    "dtype",
    ["std::complex<float>", "std::complex<double>", "__half", "Array<float, 4, 1>", "float*"],
)
def test_a_tensor_of_any_type_keeps_its_own_lines(dtype):
    domains = iv.read_nvfuser(OLD_AND_BARE + SPLIT.replace("float", dtype))

    assert {name: str(domain) for name, domain in domains.items()} == {
        "T0": "logical [iS0{5}]\nloop [iS0{5}]",
        "T2": "logical [iS7{10}]\n  split iS7 -> iS8, iS9\nloop [iS8{3}, iS9{4}]",
    }


@pytest.mark.parametrize(
    "header",
    [
        "T2_g_some (new) type[iS8{3}, iS9{4}]",
        "T2_g_float[iS8{3}_new, iS9{4}]",
        "T2_g_float[iS8{3}, iS9{4}] new_suffix( 1 )",
        "T2_g_float[iS8{3}, iS9{4}",
        "T2_g_float[...]",
        "tv2[iS8{3}, iS9{4}]",
    ],
)
def test_the_lines_under_a_header_that_cannot_be_read_do_not_go_to_the_tensor_above(header):
    dump = OLD_AND_BARE + SPLIT.replace("T2_g_float[iS8{3}, iS9{4}]", header)

    with pytest.raises(iv.InputError, match=f"Line 3: Cannot read '{re.escape(header)}'"):
        iv.read_nvfuser(dump)


@pytest.mark.parametrize("before_line", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("iS12{4} = Swizzle1D(iS9{4}, deviceIdx.x)", "transform Swizzle1D"),
        ("Swizzle1D(deviceIdx.x): iS9{4} -> iS12{4}", "transform Swizzle1D"),
        ("Swizzle1D: iS9{4} -> iS12{4}", "transform Swizzle1D"),
        ("Rotate: iS9{4} by 1 -> iS12{4}", "transform Rotate"),
        ("Rotate(3D): iS9{4} -> iS12{4}", "transform Rotate"),
        ("Rotate(iS9{4}) -> iS12{4}", "transform Rotate"),
        ("iS12{4}rf = Rotate(iS9{4})", "transform Rotate"),
        ("Inner split: iS9{4} by factor 2 -> iS12{2}, iS13{2}", "transform Inner split"),
        ("shard domain : (iS9{4})", "shard domain"),
    ],
)
def test_a_statement_that_is_not_modelled_is_refused_by_name(statement, name, before_line):
    lines = SPLIT.splitlines()
    lines.insert(before_line - 1, statement)

    with pytest.raises(iv.InputError, match=f"Line {before_line}: The {name} is not supported"):
        iv.read_nvfuser("\n".join(lines))


def test_axes_that_no_statement_accounts_for_are_refused_inside_a_block():
    with pytest.raises(iv.InputError, match="Line 4: Cannot read 'flip iS9"):
        iv.read_nvfuser(SPLIT.replace(" loop domain", "flip iS9{4}\n loop domain"))


def test_prose_and_math_around_the_blocks_may_name_axes():
    math = "T2_g_float[iS8{3}, iS9{4}]\n = Set( T1_l_std::complex<float>[iS3{10}] )\n"
    dump = f"Why is iS9{{4}} guarded?\n{math}{SPLIT}Note: iS7{{10}} is T2_g's only axis.\n{TILED}"

    assert list(iv.read_nvfuser(dump)) == ["T2", "T5"]


def test_a_path_is_not_mistaken_for_the_text(tmp_path):
    with pytest.raises(iv.InputError, match="read_text"):
        iv.read_nvfuser(tmp_path / "dump.txt")


SWIZZLED = """
T3_s_float[iS4{4}, iS6{2}, iS7{3}]
 logical domain : (iS1{4}, iS2{4})
  KIND(2D): iS1{4} , iS2{4} -> iS4{4} , iS5{4}
  Split: iS5{4} by factor 3 -> iS6{2}, iS7{3}
 loop domain : (iS4{4}, iS6{2}, iS7{3})
"""


@pytest.mark.parametrize(
    ("kind", "second_row"),
    [
        ("Xor", [1, 0, 3, 2]),
        ("ZShape", [3, 2, 1, 0]),
        ("CyclicShift", [1, 2, 3, 0]),
        ("NoSwizzle", [0, 1, 2, 3]),
    ],
)
def test_a_swizzle_reads_with_its_index_map(kind, second_row):
    domain = iv.read_nvfuser(SWIZZLED.replace("KIND", kind))["T3"]
    column = domain.indices[domain.logical[1]]

    points = ({"iS4": 1, "iS6": k // 3, "iS7": k % 3} for k in range(4))
    assert [python_value(column, point) for point in points] == second_row
    assert len(iv.plan_predicates(domain).kept) == 1


def test_a_symbolic_extent_that_contradicts_its_split_is_not_taken_as_an_assumption():
    with pytest.raises(iv.InputError, match="x43 prints extent"):
        iv.read_nvfuser(TILED.replace("i2 ), 8)", "i2 ), 4)"))


def test_a_long_list_of_axes_that_never_closes_is_refused():
    axes = ", ".join(f"iS{k}{{2}}" for k in range(100_000, 100_060))

    with pytest.raises(iv.InputError, match="Cannot read the axes"):
        iv.read_nvfuser(f"T1_l[{axes}]\n logical domain : ({axes}")
