"""Each int8 leaf against the float module that it replaces."""

import copy
import hashlib
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from toys import config_of, run_search, sequences, toy

from cubemt.backends.cpu.modules.engine import Engine
from cubemt.backends.cpu.simd.compiler import INSTRUCTIONS, available_instructions
from cubemt.models.attention import Attention
from cubemt.models.base import initialise
from cubemt.models.layers import ACTIVATIONS, Linear, Norm
from cubemt.models.layout import AttentionLayout, Packing
from cubemt.models.lm_head import LMHead, block_topk
from cubemt.models.replacing import replace_modules


@pytest.fixture(autouse=True)
def _seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def converted(module, engine=None):
    return replace_modules(copy.deepcopy(module), (engine or Engine()).replacements())


def randomised(module):
    for weight in module.parameters():
        weight.normal_()
    return module


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("before", [None, "layer", "rms", *ACTIVATIONS])
@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [(1, 7, 3), (13, 64, 256), (200, 1100, 130)]
)
def test_linear(before, rows, inputs, outputs):
    norm = Norm(inputs, before) if before in ("layer", "rms") else None
    linear = randomised(Linear(inputs, outputs, norm=norm, activation=None if norm else before))
    x = torch.randn(rows, inputs * (2 if before == "gated_gelu_tanh" else 1)) + 0.3
    residual, fast = torch.randn(rows, outputs), converted(linear)
    assert error(fast(x, residual), linear(x, residual)) < 0.04
    assert torch.equal(fast(x)[-1:], fast(x[-1:]))


def test_whole_numbers_multiply_exactly_without_saturating():
    linear = Linear(2048, 64, bias=False)
    linear.weight.copy_(torch.randint(2, (64, 2048)) * 254 - 127)
    x = torch.cat([linear.weight[:7], torch.zeros(1, 2048)])
    torch.testing.assert_close(
        converted(linear)(x), (x.double() @ linear.weight.double().T).float(), atol=0, rtol=1e-6
    )


def test_sparse_rows_give_the_dense_result():
    fast = converted(randomised(Linear(512, 256, activation="relu")))
    sparse = torch.cat([torch.randn(20, 512) - 1.8, -torch.ones(1, 512)])
    among_dense = fast(torch.cat([sparse, torch.rand(40, 512)]))
    assert torch.equal(fast(sparse), among_dense[:21])


def test_helpers_change_nothing():
    engine, x = Engine(), torch.randn(9, 512) - 1
    fast = converted(randomised(Linear(512, 1024, activation="relu")), engine)
    expected = fast(x), fast(x + 2)
    helpers = [threading.Thread(target=engine.assist, args=(engine.recalls(),)) for _ in range(3)]
    for helper in helpers:
        helper.start()
    try:
        for _ in range(200):
            assert torch.equal(fast(x), expected[0]) and torch.equal(fast(x + 2), expected[1])
    finally:
        engine.recall()
    for helper in helpers:
        helper.join()


@pytest.mark.parametrize(("heads", "size"), [(4, 8), (3, 10), (8, 64), (18, 40)])
@pytest.mark.parametrize("causal", [False, True])
def test_attention(heads, size, causal):
    attention, packing = Attention(heads, size, size**-0.5), Packing([1, 40, 17])
    projected, bias = torch.randn(58, 3 * heads * size), torch.randn(11, heads)
    results = []
    for leaf in (attention, converted(attention)):
        layout = AttentionLayout.between(packing, packing, causal=causal)
        layout.attention = torch.zeros(58, 40)
        results.append((leaf.attend_self(projected, layout, bias), layout.attention))
    for expected, found in zip(*results, strict=True):
        assert error(found, expected) < 0.02


@pytest.mark.parametrize("normalise", [True, False])
def test_output(normalise):
    config = config_of("rnnsearch", target_vocab_size=5000, tied_output=False, banned_ids=(7, 4999))
    output = randomised(LMHead(config, None, 0.5))
    hidden, fast = torch.randn(70, 32), converted(output)
    everything = fast.score(hidden, np.tile(np.arange(5000), (70, 1)), normalise)
    expected = output(hidden).log_softmax(1) if normalise else output(hidden)
    assert torch.equal(everything.isinf(), expected.isinf())
    assert (everything - expected).nan_to_num().abs().max() < 0.25
    if normalise:
        torch.testing.assert_close(everything.logsumexp(1), torch.zeros(70), atol=1e-4, rtol=0)
    words, scores = fast.topk(hidden, 9, np.full((70, 1), 3), normalise)
    assert torch.equal(scores[:, :9], everything.topk(9).values)
    assert torch.equal(scores, everything.gather(1, torch.cat([words, torch.full((70, 1), 3)], 1)))


@pytest.mark.parametrize("words", [5, 1024, 3001])
def test_top_words_is_topk(words):
    logits = torch.randn(50, words)
    logits[0, -3:] = torch.tensor([7.0, 9.0, 8.0])
    for found, expected in zip(block_topk(logits, 4), logits.topk(4), strict=True):
        assert torch.equal(found, expected)


@pytest.mark.parametrize("kind", ["transformer+relations", "t5-like", "rnnsearch"])
def test_a_whole_model_stays_close(kind):
    from cubemt.runtime.scoring import token_scores

    pairs = [*zip(sequences(20), sequences(20, seed=1), strict=True)]
    exact, rough = (
        token_scores(toy(kind, precision), 20, pairs)[0] for precision in ("float32", "int8")
    )
    assert np.abs(exact - rough).mean() < 0.05


def fingerprint():
    """Results that touch the dense, sparse and output products."""
    torch.manual_seed(0)
    with torch.no_grad():
        fast, x = converted(randomised(Linear(2048, 256, activation="relu"))), torch.randn(23, 2048)
        products = b"".join(fast(rows, x[:, :256]).numpy().tobytes() for rows in (x, x - 2))
    found, _ = run_search(toy("transformer", "int8"), sequences(8), method="ncp")
    return hashlib.sha256(products + repr(found).encode()).hexdigest()


@pytest.mark.parametrize(
    "instructions", [name for name in available_instructions() if name != INSTRUCTIONS]
)
def test_every_instruction_set_gives_the_same_bits(instructions):
    """The portable path is always among those compared, unless it is the only one."""
    program = "import test_kernels as t; print(t.INSTRUCTIONS, t.fingerprint())"
    environment = os.environ | {
        "CUBEMT_KERNELS": instructions,
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split() == [instructions, fingerprint()]


@pytest.mark.parametrize("kind", ["transformer+relations", "rnnsearch"])
def test_training_products_give_the_float_gradients(kind):
    from test_training_methods import gradients, objective_of

    from cubemt.backends.cpu.simd.compiler import PORTABLE
    from cubemt.backends.cpu.training.attention import PackedAttention
    from cubemt.backends.cpu.training.backend import Int8Training
    from cubemt.backends.cpu.training.linear import int8_pass
    from cubemt.models.attention import Attention
    from cubemt.models.replacing import replace_modules

    if PORTABLE:
        pytest.skip("training in int8 needs the native kernels")
    with torch.enable_grad():
        objective = objective_of(kind)
        loss, expected = gradients(objective)
        replace_modules(objective.model, {Attention: PackedAttention})
        assert error(gradients(objective)[1], expected) < 1e-4
        backend = Int8Training(torch.device("cpu"))
        backend.prepare(objective.model)
        backend.refresh(lambda function, layers: [*map(function, layers)])
        with int8_pass(0):
            rough_loss, rough = gradients(objective)
    assert rough_loss == pytest.approx(loss, rel=0.01)
    assert error(rough, expected) < 0.1


def test_small_gradients_survive_on_average():
    from cubemt.backends.cpu.simd.compiler import PORTABLE
    from cubemt.backends.cpu.training.linear import TrainableInt8Linear, int8_pass

    if PORTABLE:
        pytest.skip("training in int8 needs the native kernels")
    linear = Linear(16, 2000)
    initialise(linear)
    linear.weight.fill_(1)
    linear = TrainableInt8Linear(linear)
    linear.quantise()
    x, gradient = torch.ones(300, 16, requires_grad=True), torch.full((300, 2000), 1e-3)
    gradient[:, 0] = 1
    with torch.enable_grad(), int8_pass(0):
        linear(x).backward(gradient)
    assert float(x.grad.mean()) == pytest.approx(2.999, rel=0.03)
