"""The benchmark's model layers, tuned on and held out, in the simulator, against NumPy."""

import numpy as np
import pytest
from block_layers import BLOCKS
from common_layers import COMMON
from held_out_layers import HELD_OUT
from mixed_layers import MIXED
from model_layers import LAYERS
from training_layers import TRAINING
from varied_layers import VARIED

import idxverify as iv
from idxverify.api import variants_of

ALL_LAYERS = LAYERS | TRAINING | MIXED | BLOCKS | VARIED | COMMON | HELD_OUT


@pytest.mark.parametrize("name", ALL_LAYERS)
def test_a_benchmark_layer_gives_what_numpy_gives(name):
    layer, generator = ALL_LAYERS[name], np.random.default_rng(0)
    sizes = dict(zip(layer.sizes, (2, 3, 5, 4), strict=False))
    arrays = [
        (generator.integers(bound, size=shape) if bound else generator.normal(size=shape)).astype(t)
        for (t, shape), bound in zip(layer.shapes(sizes), layer.bounds(sizes), strict=True)
    ]

    results = iv.simulate(layer.fusion(), *arrays)

    results = results if isinstance(results, tuple) else (results,)
    for got, want in zip(results, layer.results(np, *arrays), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        tolerance = 1e-2 if want.itemsize == 2 else 1e-5
        np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), tolerance, atol=1e-5)


@pytest.mark.parametrize("name", ["modulate_backward", "block_backward", "dropout_norm"])
def test_the_layers_with_the_most_variants_stay_within_the_stated_limit(name):
    ways = variants_of(ALL_LAYERS[name].fusion())._ways

    assert len({*ways, *(spare for way in ways for spare in way.spares)}) < 200
