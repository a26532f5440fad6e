"""More memory-bound layers of published models. They are held out: tune no schedule on them."""

HELD_OUT = {}
