"""A beam search for short conjunctions that admit many good points and no counterexample."""

from collections.abc import Sequence

import numpy as np

from idxverify.prover.side_conditions.samples import Table

Rows = tuple[int, ...]

_LONGEST, _WIDTH, _KEPT = 4, 40, 60
_PRICE_OF_A_NODE = 0.95  # a longer condition has to admit more to be preferred


def conjunctions(table: Table, sizes: Sequence[int]) -> list[Rows]:
    """As rows of the table, best first."""
    rows = _distinct_rows(table)
    good = table.holds[rows][:, table.good].astype(np.float32)
    bad = table.holds[rows][:, ~table.good].astype(np.float32)
    prices = _PRICE_OF_A_NODE ** np.array(sizes)[rows]
    beam: list[Rows] = [()]
    complete: dict[Rows, None] = {}
    for _ in range(_LONGEST):
        if not beam or not rows:
            break
        good_so_far = np.array([good[list(chosen)].prod(axis=0) for chosen in beam])
        bad_so_far = np.array([bad[list(chosen)].prod(axis=0) for chosen in beam])
        # For each conjunction of the beam and each comparison, the points that both admit.
        kept, wrong = good_so_far @ good.T, bad_so_far @ bad.T
        worth = kept * np.outer([prices[list(chosen)].prod() for chosen in beam], prices)
        for chosen in _best(beam, worth * (wrong == 0), _KEPT):
            complete[_without_needless(table, tuple(rows[k] for k in chosen))] = None
        # FOIL's gain: the points kept, times what was learnt about them.
        purity = np.log((kept + 1e-9) / (kept + wrong + 1e-9))
        gain = worth * (purity - np.log((good.shape[1] + 1e-9) / len(table.good)))
        progress = (wrong > 0) & (wrong < bad_so_far.sum(axis=1, keepdims=True))
        beam = _best(beam, gain * progress, _WIDTH)

    def merit(chosen: Rows) -> float:
        return int(table.admitted(chosen).sum()) * _PRICE_OF_A_NODE ** sum(sizes[k] for k in chosen)

    return sorted(complete, key=merit, reverse=True)


def _distinct_rows(table: Table) -> list[int]:
    """Of comparisons that the points do not tell apart, the first."""
    useful = table.holds[:, table.good].any(axis=1) & ~table.holds[:, ~table.good].all(axis=1)
    packed = np.packbits(table.holds, axis=1)
    first: dict[bytes, int] = {}
    for row in np.flatnonzero(useful).tolist():
        first.setdefault(packed[row].tobytes(), row)
    return list(first.values())


def _best(beam: Sequence[Rows], scores: np.ndarray, count: int) -> list[Rows]:
    """The beam's extensions with the highest positive scores."""
    flat = scores.ravel()
    positive = np.flatnonzero(flat > 0)
    best: dict[Rows, None] = {}
    for place in positive[np.argsort(-flat[positive], kind="stable")]:
        parent, row = divmod(int(place), scores.shape[1])
        best[tuple(sorted((*beam[parent], row)))] = None
        if len(best) == count:
            break
    return list(best)


def _without_needless(table: Table, chosen: Rows) -> Rows:
    for row in reversed(chosen):
        others = tuple(other for other in chosen if other != row)
        if not (table.admitted(others) & ~table.good).any():
            chosen = others
    return chosen
