import itertools
import re
from xml.etree import ElementTree

import pytest

import idxverify as iv
from idxverify.pictures import draw, draw_banks, draw_visits

SPLIT_TWICE = iv.Domain(["n"]).split(0, 8).split(1, 3)
HOSTILE = '</text><script>&"\x00\ud800'


def boxes(picture, *classes):
    groups = ElementTree.fromstring(picture.svg).findall(".//{*}g[@class]")
    return [g for g in groups if set(classes) <= set(g.get("class").split())]


def texts(picture, *classes):
    return [
        " ".join(text.text or "" for text in box.findall("{*}text"))
        for box in boxes(picture, *classes)
    ]


def inlined_broadcast(name="row"):
    row, x = iv.tensor(name, [1, "n"], "float32"), iv.tensor("x", ["m", "n"], "float32")
    t = iv.sqrt(row)
    y = t + x
    s = iv.Schedule(iv.Fusion([row, x], [y])).merge(y, 0, 1).split(y, 0, 4)
    return s.parallelize(y, 0, "blockIdx.x").propagate(y).inline(t, 1)


def test_a_graph_has_every_axis_and_transform():
    picture = draw(SPLIT_TWICE.resize(2, 1, -1))
    assert sorted(texts(picture, "axis")) == sorted(map(repr, SPLIT_TWICE.resize(2, 1, -1).axes))
    assert texts(picture, "transform") == ["split by 8", "split by 3", "resize by 1, -1"]
    assert texts(draw(iv.Domain([4, 2]).merge(0, 1).inverse()), "transform") == ["merge (backward)"]


@pytest.mark.parametrize(("order", "crossed"), [([0, 1], False), ([1, 0], True)])
def test_the_edges_into_a_merge_cross_if_its_inputs_are_swapped(order, crossed):
    root = ElementTree.fromstring(draw(iv.Domain([3, 4]).reorder(order).merge(0, 1)).svg)
    edges = [re.findall(r"[\d.]+", path.get("d")) for path in root.findall(".//{*}path")[:2]]
    left, right = sorted((float(edge[0]), float(edge[-2])) for edge in edges)
    assert left[1] != right[1]
    assert (left[1] > right[1]) == crossed


def test_a_plans_graph_marks_just_the_kept_bounds():
    assert texts(draw(iv.plan_predicates(SPLIT_TWICE)), "kept") == [
        "iS0{n} keep < n",
        "iS2{8} keep < 8",
    ]
    assert "no bound needs a check" in draw(iv.plan_predicates(iv.Domain([8]).split(0, 4))).svg


def test_the_last_row_has_the_loops_in_their_order():
    domain = iv.Domain([6, 4, 5]).split(0, 2).reorder([3, 1, 2, 0])
    last = boxes(draw(domain), "axis")[-4:]
    last.sort(key=lambda box: float(box.find("{*}rect").get("x")))
    assert [box.find("{*}text").text for box in last] == list(map(repr, domain.loop))


@pytest.mark.parametrize(
    "make",
    [
        lambda: draw(iv.Domain(["b", "m", "n"]).split(2, 4).merge(0, 2).resize(2, 1, 2)),
        lambda: draw(inlined_broadcast()),
        lambda: draw_visits(iv.Domain([70]).resize(0, 2, 2)),
        lambda: draw_visits(iv.Domain([])),
        lambda: draw_banks(4, 4),
    ],
)
def test_boxes_lie_inside_the_picture_and_apart(make):
    picture = make()
    root = ElementTree.fromstring(picture.svg)
    frames = [
        [float(box.find("{*}rect").get(key)) for key in ("x", "y", "width", "height")]
        for box in boxes(picture)
    ]
    assert frames
    for x, y, width, height in frames:
        assert 0 <= x <= float(root.get("width")) - width
        assert 0 <= y <= float(root.get("height")) - height
    for (x, y, w, h), (p, q, v, k) in itertools.combinations(frames, 2):
        assert x + w <= p or p + v <= x or y + h <= q or q + k <= y


@pytest.mark.parametrize("target", [SPLIT_TWICE, iv.plan_predicates(SPLIT_TWICE, "trunc")])
def test_under_the_plan_each_element_is_visited_once(target):
    picture = draw_visits(target, sizes={"n": 10})
    assert texts(picture, "loop") == [*"01234567", "", "8", "9", *[""] * 7]
    assert texts(picture, "logical") == ["1"] * 10
    assert len(boxes(picture, "hole")) == 8


@pytest.mark.parametrize(
    ("domain", "conditions", "classes", "expected"),
    [
        (iv.Domain([10]).split(0, 8).split(1, 3), ["iS0 < 10"], "loop duplicate", ["8*", "8*"]),
        (iv.Domain([10]).split(0, 8).split(1, 3), ["iS0 < 10"], "logical duplicate", ["2*"]),
        (iv.Domain([6]).split(0, 4), [], "outside", ["!", "!"]),
        (iv.Domain([6]), ["iS0 != 2"], "missed", ["0"]),
        (iv.Domain([6]), ["6 // iS0 > 0"], "undefined", ["?"]),
        (iv.Domain([6]).resize(0, -2, 0), None, "sliced", ["", ""]),
        (iv.Domain([6]).resize(0, -1, 0).resize(0, 1, 0), [], "loop stray", ["0#"]),
    ],
)
def test_each_kind_of_harm_is_marked(domain, conditions, classes, expected):
    assert texts(draw_visits(domain, conditions), *classes.split()) == expected


def test_cs_division_changes_what_is_visited():
    domain, guard = iv.Domain([2, 2]).merge(0, 1).resize(0, 1, 0), ["iS0 >= 0"]
    assert not boxes(draw_visits(domain, guard), "outside")
    assert len(boxes(draw_visits(domain, guard, "trunc"), "outside")) == 1


def test_the_default_shape_is_legal_and_shows_a_fault():
    picture = draw_visits(iv.Domain(["n"], assume=["n % 6 == 0"]).split(0, 4))
    assert int(re.search(r"at n = (\d+)", picture.svg)[1]) % 6 == 0
    assert boxes(draw_visits(iv.Domain(["n"]), ["iS0 < 20"]), "missed")


@pytest.mark.parametrize(
    ("element_bytes", "swizzle", "offset"),
    [
        (4, None, lambda x, y: x * 16 + y),
        (8, "xor", lambda x, y: x * 16 + (x ^ y)),
        (1, "zshape", lambda x, y: x * 16 + (15 - y if x % 2 else y)),
        (4, "cyclic_shift", lambda x, y: x * 16 + (x + y) % 16),
        (2, iv.Cute(2, 1, 3), lambda x, y: x * 16 + (y ^ x % 4 << 1)),
    ],
)
def test_a_tile_shows_each_elements_bank_in_its_own_colour(element_bytes, swizzle, offset):
    picture = draw_banks(16, 16, element_bytes, swizzle)
    banks = [offset(x, y) * element_bytes // 4 % 32 for x in range(16) for y in range(16)]
    assert texts(picture, "bank") == list(map(str, banks))
    fills = [box.find("{*}rect").get("fill") for box in boxes(picture, "bank")]
    assert len(set(zip(banks, fills, strict=True))) == len(set(banks)) == len(set(fills))


def test_a_schedule_shows_its_shared_loops_and_promotions():
    schedule = inlined_broadcast()
    picture = draw(schedule)
    producer, consumer = texts(picture, "shared")
    assert producer == "iS3{ceildiv(n, 4)} → T3.iS3{ceildiv(m * n, 4)} L0 blockIdx.x"
    assert consumer == "iS3{ceildiv(m * n, 4)} L0 blockIdx.x"
    assert texts(picture, "shared", "promoted") == [producer]
    assert "inlined at 1, registers[4]" in picture.svg
    assert iv.promote_loops(schedule)._repr_svg_() == picture.svg


def test_a_hostile_name_stays_text():
    root = ElementTree.fromstring(draw(inlined_broadcast(HOSTILE)).svg.encode())
    assert {e.tag.split("}")[1] for e in root.iter()} == {"svg", "title", "rect", "g", "text"}
    assert '</text><script>&"\ufffd\ufffd' in "".join(root.itertext())


def test_an_exponentially_long_extent_is_left_out():
    extent = iv.parse("n")
    for _ in range(60):
        extent = extent // 2 + extent
    assert texts(draw(iv.Domain([extent])), "axis") == ["iS0{…}"] * 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: draw(iv.Domain([2] * 257)), "limited to 256 axes"),
        (lambda: draw({"T1": SPLIT_TWICE}), "Pick one"),
        (lambda: draw_visits("n"), "Expected a Domain"),
        (lambda: draw_visits(SPLIT_TWICE, sizes={"n": 10**12}), "limited to 8,192"),
        (lambda: draw_visits(iv.Domain([10**12]).resize(0, 0, 1 - 10**12)), "limited to 8,192"),
        (lambda: draw_visits(SPLIT_TWICE, sizes={"m": 3}), "no size m"),
        (lambda: draw_visits(SPLIT_TWICE, sizes={"n": 0}), "extents start at 1"),
        (lambda: draw_visits(SPLIT_TWICE, sizes={"n": 2.5}), "must be an integer"),
        (lambda: draw_visits(SPLIT_TWICE, ["k < 3"]), "Unknown axis"),
        (lambda: draw_banks(10**9, 10**9), "limited to 8,192"),
        (lambda: draw_banks(0, 4), "from 1 up"),
        (lambda: draw_banks(4, 4, 3), "1, 2, 4, 8 or 16"),
        (lambda: draw_banks(4, 3, 4, "xor"), "bijection"),
        (lambda: draw_banks(4, 4, 4, "twist"), "no swizzle"),
    ],
)
def test_what_cannot_be_drawn_is_refused(make, message):
    with pytest.raises(iv.InputError, match=message):
        make()


def test_a_picture_is_saved_as_svg_only(tmp_path):
    picture = draw(inlined_broadcast())
    picture.save(tmp_path / "loops.svg")
    assert (tmp_path / "loops.svg").read_text("utf-8") == picture.svg == picture._repr_svg_()
    with pytest.raises(iv.InputError, match="saved as SVG"):
        picture.save(tmp_path / "loops.png")
    with pytest.raises(iv.InputError, match="Cannot write"):
        picture.save(tmp_path / "absent" / "loops.svg")
