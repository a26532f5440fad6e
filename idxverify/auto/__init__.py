"""Automatic schedulers."""

from idxverify.auto.pointwise import schedule_pointwise
from idxverify.lower import *
from idxverify.schedule import Schedule


def automatic_variants(f):
    s = Schedule(f)
    for o in dict.fromkeys(f.outputs):
        if not hasattr(o.operation, "keepdims"):
            s = schedule_pointwise(s, o)
    p = lower_schedule(s, strided=False)
    return Variants(p, [Way(lambda: p), Way(lambda: lower_schedule(s, strided=True))])
