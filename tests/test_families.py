"""Every pretrained family against transformers."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from conftest import T5_SMALL
from families import PAIRS, SENTENCES
from safetensors.torch import load_file, save_file

from cubemt import InputError, ModelError, Translator
from cubemt.checkpoints.opening import open_checkpoint
from cubemt.models.layout import pack
from cubemt.search.loop import Search, search_all
from cubemt.search.options import Request, SearchOptions

PROMPTS = {"marian-tags": ">>fra<< "} | dict.fromkeys(
    ["t5", "t5-gated", T5_SMALL], "translate English to German: "
)
FORCED = {"m2m100": "__de__", "nllb": "deu_Latn"}


class Both:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
        self.checkpoint = open_checkpoint(folder)
        self.model, self.own = self.checkpoint.load(), self.checkpoint.tokenizer
        self.frame = self.own.frame(*PAIRS.get(name, ("en", "de")))
        self.texts = SENTENCES[:4] if name == T5_SMALL else SENTENCES
        self.sources = [self.frame.around(self.own.source.encode(text)) for text in self.texts]


@pytest.fixture(scope="module")
def load_both(tiny):
    return cache(lambda name: Both(name, T5_SMALL if name == T5_SMALL else tiny(name)))


@pytest.fixture(params=[*PAIRS, T5_SMALL])
def both(request, load_both):
    return load_both(request.param)


def test_token_ids_match(both):
    for text in [*SENTENCES, "Zoë  said “ﬁne” to 图书馆…"]:
        expected = both.tokenizer(PROMPTS.get(both.name, "") + text)["input_ids"]
        assert both.frame.around(both.own.source.encode(text)) == expected
    forced = (
        [both.tokenizer.convert_tokens_to_ids(FORCED[both.name])] if both.name in FORCED else []
    )
    assert [*both.frame.forced] == forced


def test_target_text_survives_its_tokens(both):
    for text in SENTENCES:
        ids = both.own.target.encode(text)
        assert both.own.target.decode([*both.frame.forced, *ids, both.own.eos_id]) == text
        if "marian" in both.name:
            assert ids == both.tokenizer(text_target=text)["input_ids"][:-1]


@torch.no_grad()
def test_logits_match(both):
    inputs = [
        [both.own.bos_id, *both.frame.forced, *both.own.target.encode(text)]
        for text in both.texts[::-1]
    ]
    (source_ids, source), (target_ids, target) = pack(both.sources), pack(inputs)
    cross_cache = both.model.encode(torch.from_numpy(source_ids), source)
    logits = both.model.lm_head(
        both.model.decode(torch.from_numpy(target_ids), target, cross_cache, source)
    )
    expected = torch.cat(
        [
            both.reference(
                input_ids=torch.tensor([ids]), decoder_input_ids=torch.tensor([own])
            ).logits[0]
            for ids, own in zip(both.sources, inputs, strict=True)
        ]
    )
    allowed = both.model.lm_head.bans.isfinite()
    banned = {"t5": 28, "marian": 1}  # unused rows, and padding
    assert (~allowed).sum() == next((banned[key] for key in banned if key in both.name), 0)
    torch.testing.assert_close(logits[:, allowed], expected[:, allowed], atol=2e-3, rtol=1e-3)


def searches():
    """Every search on every tiny model, and all but one on the real model as slow tests."""
    for name in (*PAIRS, T5_SMALL):
        yield name, 4, True, 1.0
        marks = [pytest.mark.slow] if name == T5_SMALL else []
        for settings in ((1, True, 1.0), (3, False, 1.0), (3, False, 0.5)):
            yield pytest.param(name, *settings, marks=marks)


@pytest.mark.parametrize(("name", "beam", "stops_early", "penalty"), [*searches()])
def test_search_output_matches(load_both, name, beam, stops_early, penalty):
    both = load_both(name)
    limit = 30 if both.name == T5_SMALL else 12
    options = SearchOptions(
        method="beam", beam=beam, stops_early=stops_early, length_penalty=penalty
    )
    search = Search(both.model, both.own.bos_id, both.own.eos_id, options)
    found = search_all(search, [Request(ids, limit, both.frame.forced) for ids in both.sources])
    for ids, (best, *_) in zip(both.sources, found, strict=True):
        expected = both.reference.generate(
            torch.tensor([ids]),
            attention_mask=torch.ones(1, len(ids), dtype=torch.int64),
            max_new_tokens=limit,
            forced_bos_token_id=next(iter(both.frame.forced), None),
            suppress_tokens=[*both.checkpoint.config.banned_ids] or None,
            renormalize_logits=True,
            **(
                {"num_beams": beam, "early_stopping": stops_early, "length_penalty": penalty}
                if beam > 1
                else {}
            ),
        )
        assert [
            *both.frame.forced,
            *best.token_ids,
            *([both.own.eos_id] if best.complete else []),
        ] == expected[0, 1:].tolist()


def test_int8_scores_stay_close(both):
    pair = {"source": both.frame.source, "target": both.frame.target}
    exact, rough = (
        np.array(
            [
                score.mean
                for score in Translator(both.folder, precision=precision, **pair).score(
                    SENTENCES, SENTENCES[::-1]
                )
            ]
        )
        for precision in ("float32", "int8")
    )
    np.testing.assert_allclose(rough, exact, rtol=0.03)


def _scores(folder):
    return Translator(folder, precision="float32").score(SENTENCES, SENTENCES)


@pytest.mark.parametrize("form", ["pickle", "pickle shards", "safetensors shards"])
def test_other_weight_files_give_the_same_model(tiny, tmp_path, form):
    folder = shutil.copytree(tiny("marian"), tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    name, save = (
        ("pytorch_model.bin", torch.save) if "pickle" in form else ("model.safetensors", save_file)
    )
    places = {
        key: f"part{index % 2}-{name}" if "shards" in form else name
        for index, key in enumerate(tensors)
    }
    for file in {*places.values()}:
        save({key: tensor for key, tensor in tensors.items() if places[key] == file}, folder / file)
    if "shards" in form:
        (folder / f"{name}.index.json").write_text(json.dumps({"weight_map": places}))
    assert _scores(folder) == _scores(tiny("marian"))


def test_a_pickle_never_runs_code(tiny, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    folder = shutil.copytree(tiny("marian"), tmp_path / "model")
    (folder / "model.safetensors").unlink()
    torch.save({"weight": Trap()}, folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match="more than tensors"):
        Translator(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "source.spm", "vocab.json"])
@pytest.mark.parametrize("damage", ["halved", "missing"])
def test_a_damaged_file_gets_a_one_line_error_with_the_cause(tiny, tmp_path, file, damage):
    folder = shutil.copytree(tiny("marian"), tmp_path / "model")
    content = (folder / file).read_bytes()
    (folder / file).write_bytes(content[: len(content) // 2])
    if damage == "missing":
        (folder / file).unlink()
    with pytest.raises(ModelError) as refusal:
        Translator(folder)
    cause = "is corrupt" if damage == "halved" else file
    assert "\n" not in str(refusal.value) and cause in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weight: weight * torch.nan, "not finite"),
        (lambda weight: weight[1:], "not \\["),
        (None, "lack"),
    ],
)
def test_bad_tensors_are_refused(tiny, tmp_path, change, message):
    folder = shutil.copytree(tiny("marian"), tmp_path / "model")
    tensors = load_file(tiny("marian") / "model.safetensors")
    weight = tensors.pop(key := "model.decoder.layers.1.fc1.weight")
    save_file(tensors | ({key: change(weight)} if change else {}), folder / "model.safetensors")
    with pytest.raises(ModelError, match=message):
        Translator(folder)


@pytest.mark.parametrize(
    ("family", "asked", "chosen"),
    [
        ("marian-tags", "fr", "fra"),
        ("marian-tags", "zh", "cmn_Hans"),
        ("marian-tags", "zh-TW", "cmn_Hant"),
        ("marian-tags", ">>cmn_hans<<", "cmn_Hans"),
        ("marian", None, "de"),
        ("marian", "DE", "de"),
        ("nllb", "de-AT", "deu_Latn"),
        ("nllb", "zh-Hans", "zho_Hans"),
        ("m2m100", "deu", "de"),
    ],
)
def test_a_language_finds_its_tag(tiny, family, asked, chosen):
    assert open_checkpoint(tiny(family)).tokenizer.frame("en", asked).target == chosen


@pytest.mark.parametrize(
    ("family", "asked", "message"),
    [
        ("marian-tags", None, "--to"),
        ("marian", "fr", "no target language 'fr'"),
        ("t5", "klingon", "no target language"),
        ("m2m100", "xx", "no target language"),
    ],
)
def test_an_unclear_language_is_refused(tiny, family, asked, message):
    with pytest.raises(InputError, match=message):
        open_checkpoint(tiny(family)).tokenizer.frame("en", asked)


def test_special_tokens_in_text_stay_text(both):
    ids = both.own.source.encode("a </s> b <pad> >>fra<< deu_Latn __de__")
    assert not {both.own.eos_id, both.own.bos_id, *both.frame.forced} & {*ids}


def test_a_cached_model_needs_no_network(t5, monkeypatch):
    def refuse(*_):
        raise AssertionError("the network was used")

    monkeypatch.setattr("socket.socket.connect", refuse)
    monkeypatch.setattr("huggingface_hub.model_info", refuse)
    assert open_checkpoint(T5_SMALL).config.width == 512
