"""Triton kernels. Attention reads the KV cache by its layout, and top-k takes one pass."""

import triton
import triton.language as tl


@triton.jit
def _scores(
    query: tl.tensor,  # [SPAN]
    kv_cache: tl.tensor,  # at this head's keys
    rows: tl.tensor,  # [KEYS]: offsets into `kv_cache`
    seen: tl.tensor,  # [KEYS]
    inside: tl.tensor,  # [SPAN]
    extra: tl.tensor,  # the additive kind's vector, or this head's biases
    distances: tl.tensor,  # [KEYS]: key position - query position
    radius: tl.tensor,
    HEADS: tl.constexpr,
    SPAN: tl.constexpr,
    ADDITIVE: tl.constexpr,
    BIASED: tl.constexpr,
) -> tl.tensor:
    lanes = tl.arange(0, SPAN)
    keys = tl.load(kv_cache + rows[:, None] + lanes[None, :], seen[:, None] & inside[None, :], 0.0)
    if ADDITIVE:
        vector = tl.load(extra + lanes, inside, 0.0).to(tl.float32)
        tanh = 2 * tl.sigmoid(2 * (keys.to(tl.float32) + query[None, :])) - 1
        scores = tl.sum(tanh * vector[None, :], 1)
    else:
        scores = tl.sum(keys.to(tl.float32) * query[None, :], 1)
    if BIASED:
        columns = tl.minimum(tl.maximum(distances, -radius), radius) + radius
        scores += tl.load(extra + columns * HEADS).to(tl.float32)
    return tl.where(seen, scores, -float("inf"))


@triton.jit(do_not_specialize=["most_keys", "radius"])
def attend(
    queries: tl.tensor,
    query_stride: tl.tensor,
    kv_cache: tl.tensor,  # [tokens, keys | values]
    kv_cache_stride: tl.tensor,
    keys: tl.tensor,  # this and the next four describe an AttentionLayout
    most_keys: tl.tensor,
    key_counts: tl.tensor,
    groups: tl.tensor,  # of each query
    positions: tl.tensor,
    extra: tl.tensor,
    radius: tl.tensor,
    scale: tl.tensor,
    attention: tl.tensor,  # [queries, most keys]: if REPORTED, the weights are added to it
    out: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    SPAN: tl.constexpr,  # SIZE, rounded up to a power of two
    KEYS: tl.constexpr,  # at a time
    CAUSAL: tl.constexpr,
    ADDITIVE: tl.constexpr,
    BIASED: tl.constexpr,
    REPORTED: tl.constexpr,
) -> None:
    """One head of one query, with a running softmax over blocks of its keys."""
    row, head = (tl.program_id(0) // HEADS).to(tl.int64), tl.program_id(0) % HEADS
    group, position = tl.load(groups + row), tl.load(positions + row)
    count = tl.load(key_counts + group)
    if CAUSAL:
        count = tl.minimum(count, position + 1)
    lanes = tl.arange(0, SPAN)
    inside = lanes < SIZE
    query = tl.load(queries + row * query_stride + head * SIZE + lanes, inside, 0.0)
    query = query.to(tl.float32) * scale
    kv_cache, keys, extra = kv_cache + head * SIZE, keys + group * most_keys, extra + head

    highest = tl.full([], -float("inf"), tl.float32)
    mass, summed = tl.zeros([], tl.float32), tl.zeros([SPAN], tl.float32)
    for first in range(0, count, KEYS):
        at = first + tl.arange(0, KEYS)
        seen = at < count
        rows = tl.load(keys + at, seen, 0) * kv_cache_stride
        scores = _scores(
            query, kv_cache, rows, seen, inside, extra, at - position, radius,
            HEADS, SPAN, ADDITIVE, BIASED,
        )  # fmt: skip
        top = tl.maximum(highest, tl.max(scores, 0))
        weights, shrink = tl.exp(scores - top), tl.exp(highest - top)
        places = kv_cache + HEADS * SIZE + rows[:, None] + lanes[None, :]
        values = tl.load(places, seen[:, None] & inside[None, :], 0.0).to(tl.float32)
        summed = summed * shrink + tl.sum(weights[:, None] * values, 0)
        mass, highest = mass * shrink + tl.sum(weights, 0), top
    tl.store(out + (row * HEADS + head) * SIZE + lanes, summed / mass, inside)

    if REPORTED:
        for first in range(0, count, KEYS):
            at = first + tl.arange(0, KEYS)
            seen = at < count
            rows = tl.load(keys + at, seen, 0) * kv_cache_stride
            scores = _scores(
                query, kv_cache, rows, seen, inside, extra, at - position, radius,
                HEADS, SPAN, ADDITIVE, BIASED,
            )  # fmt: skip
            tl.atomic_add(attention + row * most_keys + at, tl.exp(scores - highest) / mass, seen)


@triton.jit(do_not_specialize=["blocks", "count", "questions"])
def best_words(
    logits: tl.tensor,  # [rows, blocks, WORDS]
    blocks: tl.tensor,
    maxima: tl.tensor,  # scratch: [rows, blocks]
    count: tl.tensor,
    asked: tl.tensor,  # [rows, questions]
    questions: tl.tensor,
    words: tl.tensor,  # [rows, count]
    scores: tl.tensor,  # [rows, count + questions]
    WORDS: tl.constexpr,
    BLOCKS: tl.constexpr,  # `blocks`, rounded up to a power of two
    NORMALISE: tl.constexpr,
) -> None:
    """Answer `LMHead.topk` for one row. The lower id wins a tie."""
    row, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, WORDS)
    logits, maxima = logits + row * blocks * WORDS, maxima + row * blocks
    scores += row * (count + questions)
    highest, masses = tl.full([WORDS], -1e30, tl.float32), tl.zeros([WORDS], tl.float32)
    for first in range(0, blocks, WORDS):
        at = first + lanes
        places = logits + at[:, None] * WORDS + lanes[None, :]
        values = tl.load(places, at[:, None] < blocks, -float("inf")).to(tl.float32)
        own = tl.max(values, 1)
        tl.store(maxima + at, own, at < blocks)
        if NORMALISE:
            top = tl.maximum(highest, own)
            masses = masses * tl.exp(highest - top) + tl.sum(tl.exp(values - top[:, None]), 1)
            highest = top
    log_z = tl.zeros([], tl.float32)
    if NORMALISE:
        peak = tl.max(highest, 0)
        log_z = peak + tl.log(tl.sum(masses * tl.exp(highest - peak), 0))
    for first in range(0, questions, WORDS):
        at = first + lanes
        wanted = tl.load(asked + row * questions + at, at < questions, 0)
        answers = tl.load(logits + wanted).to(tl.float32) - log_z
        tl.store(scores + count + at, answers, at < questions)

    tl.debug_barrier()  # other threads wrote the maxima
    every = tl.arange(0, BLOCKS)
    left = tl.load(maxima + every, every < blocks, -float("inf"))  # each block's best not yet taken
    last, last_word = tl.full([], float("inf"), tl.float32), tl.full([], -1, tl.int32)
    for rank in range(count):
        best, block = tl.max(left, 0, return_indices=True)
        ids = block * WORDS + lanes
        logit = tl.load(logits + ids).to(tl.float32)
        untaken = (logit < last) | ((logit == last) & (ids > last_word))
        last, last_word = (
            best,
            block * WORDS + tl.argmax(tl.where(untaken, logit, -float("inf")), 0),
        )
        following = tl.max(tl.where(untaken & (ids != last_word), logit, -float("inf")), 0)
        left = tl.where(every == block, following, left)
        tl.store(words + row * count + rank, last_word)
        tl.store(scores + rank, best - log_z)
