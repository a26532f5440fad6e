"""How objects show in a notebook. `pictures` registers each kind, so no lower layer imports it.

A notebook prints plain text where these give None.
"""

from functools import singledispatch


@singledispatch
def svg(target: object) -> str | None:
    return None


@singledispatch
def html(target: object) -> str | None:
    return None


@singledispatch
def latex(target: object) -> str | None:
    return None
