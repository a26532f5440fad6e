"""Gradients, torch.compile and CUDA graphs."""

from types import SimpleNamespace

import pytest

import idxverify as iv
from cuda_backend import jit

torch = pytest.importorskip("torch")
close = torch.testing.assert_close


def gated(x, gate, ids, scale):
    return x * gate.sigmoid() * scale, ids + 1


def with_backward():
    @(jitted := jit(gated)).backward
    def backward(x, gate, ids, scale, gradient):
        opened = gate.sigmoid()
        return gradient * opened * scale, (gradient * x * opened * (1 - opened) * scale).sum(0)

    return jitted


def arguments(rows, device, requires_grad=True):
    shapes = (rows, 8), (8,)
    x, gate = (torch.randn(n, device=device, requires_grad=requires_grad) for n in shapes)
    return x, gate, torch.arange(3, device=device), 0.5


def gradients(function, given):
    return torch.autograd.grad(function(*given)[0].square().sum(), given[:2])


def test_a_backward_function_gives_the_gradients(device):
    jitted = with_backward()
    for given in (arguments(4, device), arguments(0, device)):
        close(gradients(jitted, given), gradients(gated, given))


def test_a_gradient_is_never_cut_silently(device):
    with pytest.raises(iv.InputError, match=r"@gated\.backward"):
        jit(gated)(*arguments(4, device))
    with torch.no_grad():
        assert not jit(gated)(*arguments(4, device))[0].requires_grad
    (halved := jit(gated)).backward(lambda x, gate, ids, scale, gradient: (gradient, None))
    with pytest.raises(iv.InputError, match="gets None"):
        gradients(halved, arguments(4, device))


def test_gradients_come_in_the_order_of_the_results(device):
    jitted = jit(lambda x, y: (x.mul_(2), y * 3))
    jitted.backward(lambda x, y, of_x, of_y: (of_x * 2, of_y * 3))
    x, y = (torch.ones(2, device=device, requires_grad=True) for _ in range(2))

    doubled, tripled = jitted(x.clone(), y)
    (doubled + 10 * tripled).sum().backward()

    assert (x.grad.tolist(), y.grad.tolist()) == ([2, 2], [30, 30])
    with pytest.raises(iv.InputError, match="shares memory"):
        jitted(*[x.clone()] * 2)


def test_functions_with_other_outputs_make_other_graphs(monkeypatch):
    """Else Inductor's cache would give one the code of the other, in a later process."""
    functions = jit(lambda x: x * 2), jit(lambda x: (x * 2).int())
    monkeypatch.setattr(functions[1], "_key", functions[0]._key)

    first = functions[0].custom_op(torch.ones(2))[1][-1]

    assert first != functions[1].custom_op(torch.ones(3))[1][-1]


def test_the_operator_passes_opcheck(device):
    results = torch.library.opcheck(*with_backward().custom_op(*arguments(4, device)))

    assert set(results.values()) == {"SUCCESS"}


def test_it_is_one_graph_for_every_batch_size(device):
    torch._dynamo.reset()
    jitted, graphs = with_backward(), []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("inductor" if device == "cuda" else "aot_eager")(
            graph, inputs
        )

    def model(layer, x, gate, ids, scale):
        return (layer(x.cos(), gate, ids, scale=0.25)[0] + 1,)

    compiled = torch.compile(
        lambda *given: model(jitted, *given), backend=backend, fullgraph=True, dynamic=True
    )
    for given in (arguments(4, device), arguments(7, device)):
        close(gradients(compiled, given), gradients(lambda *each: model(gated, *each), given))
    assert len(graphs) == 1


def test_an_update_in_place_is_compiled_too(device):
    torch._dynamo.reset()
    double, x = jit(lambda x: x.mul_(2)), torch.ones(5, device=device)

    result = torch.compile(lambda x: double(x) + 1, fullgraph=True, backend="aot_eager")(x)

    assert (x.tolist(), result.tolist()) == ([2] * 5, [3] * 5)


@pytest.mark.gpu
def test_a_call_can_be_captured_in_a_cuda_graph():
    jitted, given = jit(gated), arguments(4, "cuda", requires_grad=False)
    jitted(*given)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = jitted(*given)

    given[0].mul_(3)
    graph.replay()

    close(result, gated(*given))


def test_a_transformer_of_jitted_layers_trains_as_eager_pytorch_does(simulated):
    from transformer import Run

    size = SimpleNamespace(vocabulary=16, width=16, heads=2, depth=1, batch=2, lengths=(3, 6))

    close(*(Run(way, size, "cpu").train(4)[0] for way in ("jitted", "eager")), rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    "backward", [lambda gradient, x, eps: gradient, lambda x, gradient: gradient]
)
def test_a_backward_function_with_its_parameters_out_of_place_is_refused(backward):
    with pytest.raises(iv.InputError, match=r"takes \(x, eps\) in that order"):
        jit(lambda x, eps: x + eps).backward(backward)


@pytest.mark.parametrize("target", [torch.nn.ReLU(), torch.nn.ReLU.forward])
def test_a_module_or_its_method_is_refused_with_the_way_to_do_it(target):
    with pytest.raises(iv.InputError, match="call it from forward"):
        jit(target)
