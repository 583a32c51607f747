import pytest
import torch
from torch.nn import functional

from cubemt.models import relation
from cubemt.models.base import initialise
from cubemt.models.config import RelationConfig
from cubemt.models.layout import Packing
from cubemt.models.relation import RelationLayer, RelationStack


def layer_with(windows):
    torch.manual_seed(0)
    layer = RelationLayer(6, RelationConfig(windows=windows, channels=5, width=7))
    for weight in layer.parameters():
        weight.data.normal_(std=0.5)
    return layer


def by_double_loop(layer, x):
    def phi(value):
        return functional.leaky_relu(value, 0.1)

    def apply(linear, value):
        return phi(linear.weight @ value + linear.bias)

    local = []
    for size, linear, norm in zip(layer.windows, layer.convolutions, layer.norms, strict=True):
        kernel = linear.weight.unflatten(1, (size, -1)).transpose(1, 2)
        local.append(phi(norm(functional.conv1d(x.T, kernel, linear.bias, padding=size // 2).T)))
    local = torch.cat(local, 1)
    first, first_bias = torch.cat(layer.split.weight.chunk(2), 1), sum(layer.split.bias.chunk(2))
    rows = []
    for own in local:
        related = []
        for other in local:
            value = phi(first @ torch.cat([own, other]) + first_bias)
            for linear in layer.pairwise:
                value = apply(linear, value)
            related.append(value)
        rows.append(apply(layer.mlp[1], apply(layer.mlp[0], torch.stack(related).mean(0))))
    return torch.stack(rows)


@pytest.mark.parametrize("pairs_at_once", [7, 10_000])
def test_a_layer_equals_a_double_loop_over_each_sentence_alone(monkeypatch, pairs_at_once):
    monkeypatch.setattr(relation, "PAIRS_AT_ONCE", pairs_at_once)
    monkeypatch.setattr(relation, "PAIRS_KEPT", pairs_at_once)
    layer, lengths = layer_with((1, 3, 5)), [4, 1, 9]
    x = torch.randn(14, 6, requires_grad=True)
    found = layer(x, Packing(lengths))
    expected = torch.cat([by_double_loop(layer, sentence) for sentence in x.split(lengths)])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    slopes = [torch.autograd.grad(result.square().sum(), x)[0] for result in (found, expected)]
    torch.testing.assert_close(*slopes, atol=1e-3, rtol=1e-3)


def test_with_a_window_of_one_it_commutes_with_permutation():
    layer, x, order = layer_with((1,)), torch.randn(8, 6), torch.randperm(8)
    torch.testing.assert_close(layer(x[order], Packing([8])), layer(x, Packing([8]))[order])


def test_a_new_stack_is_the_identity_and_can_leave_it():
    stack, x = RelationStack(6, RelationConfig(layers=3)), torch.randn(5, 6)
    initialise(stack)
    found = stack(x, Packing([2, 3]))
    assert torch.equal(found, x)
    found.square().sum().backward()
    assert all(layer.mlp[1].weight.grad.abs().sum() > 0 for layer in stack.layers)


def test_pairs_are_neither_held_nor_stored_at_500_tokens():
    layer, largest, stored = layer_with((3,)), [], []
    layer.pairwise.register_forward_pre_hook(lambda _, inputs: largest.append(len(inputs[0])))
    with torch.autograd.graph.saved_tensors_hooks(lambda t: (stored.append(t), t)[1], lambda t: t):
        layer(torch.randn(1000, 6), Packing([500, 500]))
    assert max(largest) <= relation.PAIRS_AT_ONCE + 500
    assert sum({t.data_ptr(): t.numel() for t in stored}.values()) < 500 * 500
