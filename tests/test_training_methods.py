"""The losses and oracles, without a training run."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sacrebleu.metrics import BLEU
from torch.nn import functional
from toys import END, START, fresh_model, run_search, sequences

from cubemt.models.layout import pack
from cubemt.models.rnnsearch import RNNSearch
from cubemt.training.optim import losses, oracles
from cubemt.training.optim.losses import token_losses
from cubemt.training.optim.objective import Objective
from cubemt.training.optim.optimiser import orthogonalise
from cubemt.training.recipe import Oracle, load_recipe

BATCH = [*zip(sequences(40), sequences(40, seed=1), strict=True)]
TOKENIZER = SimpleNamespace(bos_id=START, eos_id=END)
ARCHITECTURES = ["transformer", "rnnsearch"]


def objective_of(kind, **recipe):
    return Objective(fresh_model(kind), TOKENIZER, 0, load_recipe(recipe))


def gradients(objective, gold=1.0, sentences=None, batch=BATCH):
    loss, _ = objective(batch, gold, np.random.default_rng(0), sentences)
    slopes = torch.autograd.grad(loss, [*objective.parameters()])
    return float(loss.detach()), torch.cat([slope.flatten() for slope in slopes])


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("smoothing", "alpha"), [(0, 0), (0.1, 0), (0, 0.5), (0.2, 0.3)])
def test_the_loss_and_its_gradient_match_pytorchs(monkeypatch, smoothing, alpha, chunked):
    monkeypatch.setattr(losses, "_LOGITS_AT_ONCE", 0)
    monkeypatch.setattr(losses, "_FEWEST_ROWS", 16)
    head = fresh_model("transformer").lm_head
    hidden, wanted = torch.randn(50, 32, requires_grad=True), torch.randint(START, (50,))
    found, nll = token_losses(head, hidden, wanted, smoothing, alpha, chunked=chunked)
    logits = head(hidden)[:, :START]
    expected = functional.cross_entropy(logits, wanted, label_smoothing=smoothing, reduction="none")
    expected = expected + alpha * logits.logsumexp(1).square()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(nll, functional.cross_entropy(logits, wanted, reduction="none"))
    slopes = [
        torch.autograd.grad(loss.sum(), [hidden, *head.parameters()]) for loss in (found, expected)
    ]
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-4)


def teacher_forcing(model):
    """As `gradients`, a pair at a time and with PyTorch's own loss."""
    loss = 0
    for source, target in BATCH:
        source_ids, sources = pack([source])
        input_ids, inputs = pack([[START, *target[:-1]]])
        cross_cache = model.encode(torch.from_numpy(source_ids), sources)
        hidden = model.decode(torch.from_numpy(input_ids), inputs, cross_cache, sources)
        logits = model.lm_head(hidden)[:, :START]
        loss += functional.cross_entropy(
            logits, torch.tensor(target), label_smoothing=0.1, reduction="sum"
        )
    slopes = torch.autograd.grad(loss, [*model.parameters()])
    return float(loss.detach()), torch.cat([slope.flatten() for slope in slopes])


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_all_gold_is_teacher_forcing(kind):
    objective = objective_of(kind)
    expected = teacher_forcing(objective.model)
    for sentences in (None, objective.search_oracles(BATCH, np.random.default_rng(0))):
        found = gradients(objective, 1.0, sentences)
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-5)
        assert gradients(objective, 0.5, sentences)[0] != pytest.approx(expected[0], rel=1e-4)


def fed_tokens(objective, batch, gold, sentences=None):
    """The decoder's inputs in the pass that is trained on, packed."""
    seen, (_, target) = [], pack([target for _, target in batch])
    objective.model.target_embedding.register_forward_pre_hook(
        lambda _, inputs: seen.append(inputs[0])
    )
    objective(batch, gold, np.random.default_rng(0), sentences)
    if isinstance(objective.model, RNNSearch):  # it embeds step by step
        return torch.cat(seen).numpy()[target.positions * len(batch) + target.owners], target
    return seen[-1].numpy(), target


@pytest.mark.parametrize("kind", ARCHITECTURES)
@pytest.mark.parametrize("oracle", ["word", "sentence"])
def test_the_gold_share_is_as_asked_token_by_token(kind, oracle):
    objective = objective_of(kind)
    objective.model.lm_head.bias.data[1] = -50  # so an oracle word is never the gold one
    batch = [(source, [1] * 20 + [END]) for source in sequences(100)]
    sentences = (
        objective.search_oracles(batch, np.random.default_rng(0)) if oracle == "sentence" else None
    )
    fed, target = fed_tokens(objective, batch, 0.7, sentences)
    later = fed[target.positions > 0].reshape(100, 20)
    assert (later == 1).mean() == pytest.approx(0.7, abs=0.03)
    assert (later == 1).mean(1).std() < 0.15
    assert not {END, START} & {*later.ravel()}
    assert (fed[target.positions == 0] == START).all()


def test_the_recurrent_word_oracle_follows_its_own_mixed_inputs():
    objective = objective_of("rnnsearch", oracle={"noise": 0})
    objective.model.lm_head.bias.data[END] = -50
    fed, target = fed_tokens(objective, BATCH, 0.0)
    greedy, _ = run_search(
        objective.model.eval(), [source for source, _ in BATCH], method="beam", beam=1
    )
    for inputs, (best,) in zip(np.split(fed, target.starts[1:-1]), greedy, strict=True):
        assert inputs[1:].tolist() == best.token_ids[: len(inputs) - 1]


@pytest.mark.parametrize("scale", [1.0, 0.5])
@torch.no_grad()
def test_noisy_choices_are_samples_from_the_softmax(scale):
    head, hidden = fresh_model("transformer").lm_head, torch.randn(1, 32)
    noisy = oracles.NoisyHead(head, scale, np.random.default_rng(0))
    choices = noisy.logits(hidden.expand(20_000, -1)).argmax(1)
    shares = choices.bincount(minlength=START + 1) / len(choices)
    torch.testing.assert_close(shares, (head(hidden)[0] / scale).softmax(0), atol=0.015, rtol=0)


@pytest.mark.parametrize("kind", ARCHITECTURES)
@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_sentence_oracles_have_their_references_lengths_and_the_best_bleu(kind, noise):
    model = fresh_model(kind).eval()
    head = oracles.NoisyHead(model.lm_head, noise, np.random.default_rng(0))
    candidates = oracles.oracle_candidates(model, TOKENIZER, head, BATCH, 0, beam=3)
    chosen = oracles.sentence_oracles(candidates, BATCH, 0)
    for options, best, (_, target) in zip(candidates, chosen, BATCH, strict=True):
        assert [len(option) for option in options] == [len(target) - 1] * 3
        assert all(END not in option for option in options)
        scores = oracles.smoothed_bleu(options, target[:-1])
        assert scores[options.index(best[:-1])] == max(scores)


def test_smoothed_bleu_is_sacrebleus_add_one():
    random = np.random.default_rng(0)
    metric = BLEU(smooth_method="add-k", tokenize="none", effective_order=True)
    for length in range(1, 30):
        candidate, reference = random.integers(4, size=(2, length)).tolist()
        expected = metric.sentence_score(
            " ".join(map(str, candidate)), [" ".join(map(str, reference))]
        )
        assert oracles.smoothed_bleu([candidate], reference) == [
            pytest.approx(expected.score / 100)
        ]


def test_the_decay_schedules():
    paper, default = Oracle(kind="word", mu=12), Oracle(kind="word", start=0.2, final_gold=0.6)
    assert oracles.gold_share(paper, 0.1, 0, 50) == 1
    assert oracles.gold_share(paper, 0.1, 5, 50) == pytest.approx(12 / (12 + math.exp(5 / 12)))
    assert oracles.gold_share(paper, 0.1, 10**9, 50) == pytest.approx(0)
    shares = [oracles.gold_share(default, progress, 0, 0) for progress in np.linspace(0, 1, 11)]
    assert shares[:3] == pytest.approx([1, 1, 1]) and shares[-1] == pytest.approx(0.6)
    assert shares == sorted(shares, reverse=True)


@pytest.mark.parametrize("shape", [(24, 64), (64, 24)])
def test_muon_roughly_finds_the_polar_factor(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    gaps = orthogonalise(matrices) - left @ right
    assert torch.linalg.matrix_norm(gaps, 2).max() < 0.2
