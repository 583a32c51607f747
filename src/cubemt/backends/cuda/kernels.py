"""Triton kernels. Attention reads the KV cache by its layout, and top-k takes one pass."""

import triton
import triton.language as tl


@triton.jit
def _score_block(
    query: tl.tensor,  # [SPAN]
    inside: tl.tensor,  # [SPAN]: whether a lane is part of the head
    position: tl.tensor,
    kv_cache: tl.tensor,  # at this head's keys
    kv_cache_stride: tl.tensor,
    keys: tl.tensor,  # the query's rows of the cache
    at: tl.tensor,  # [KEYS]: which of them to score
    count: tl.tensor,
    extra: tl.tensor,  # the additive kind's vector, or this head's biases
    radius: tl.tensor,
    HEADS: tl.constexpr,
    SPAN: tl.constexpr,
    ADDITIVE: tl.constexpr,
    BIASED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return the scores, which are -inf past `count`, and the keys' offsets in the cache."""
    seen = at < count
    rows = tl.load(keys + at, seen, 0) * kv_cache_stride
    lanes = tl.arange(0, SPAN)
    block = tl.load(kv_cache + rows[:, None] + lanes[None, :], seen[:, None] & inside[None, :], 0.0)
    if ADDITIVE:
        vector = tl.load(extra + lanes, inside, 0.0).to(tl.float32)
        tanh = 2 * tl.sigmoid(2 * (block.to(tl.float32) + query[None, :])) - 1
        scores = tl.sum(tanh * vector[None, :], 1)
    else:
        scores = tl.sum(block.to(tl.float32) * query[None, :], 1)
    if BIASED:
        columns = tl.minimum(tl.maximum(at - position, -radius), radius) + radius
        scores += tl.load(extra + columns * HEADS).to(tl.float32)
    return tl.where(seen, scores, -float("inf")), rows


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
    row = (tl.program_id(0) // HEADS).to(tl.int64)
    head = tl.program_id(0) % HEADS
    group = tl.load(groups + row)
    position = tl.load(positions + row)
    count = tl.load(key_counts + group)
    if CAUSAL:
        count = tl.minimum(count, position + 1)
    lanes = tl.arange(0, SPAN)
    inside = lanes < SIZE
    query = tl.load(queries + row * query_stride + head * SIZE + lanes, inside, 0.0)
    query = query.to(tl.float32) * scale
    kv_cache += head * SIZE
    keys += group * most_keys
    extra += head

    highest = tl.full([], -float("inf"), tl.float32)
    mass = tl.zeros([], tl.float32)
    summed = tl.zeros([SPAN], tl.float32)
    for first in range(0, count, KEYS):
        at = first + tl.arange(0, KEYS)
        scores, rows = _score_block(
            query, inside, position, kv_cache, kv_cache_stride, keys, at, count, extra, radius,
            HEADS, SPAN, ADDITIVE, BIASED,
        )  # fmt: skip
        top = tl.maximum(highest, tl.max(scores, 0))
        weights = tl.exp(scores - top)
        shrink = tl.exp(highest - top)
        places = kv_cache + HEADS * SIZE + rows[:, None] + lanes[None, :]
        values = tl.load(places, (at < count)[:, None] & inside[None, :], 0.0).to(tl.float32)
        summed = summed * shrink + tl.sum(weights[:, None] * values, 0)
        mass = mass * shrink + tl.sum(weights, 0)
        highest = top
    tl.store(out + (row * HEADS + head) * SIZE + lanes, summed / mass, inside)

    if REPORTED:
        for first in range(0, count, KEYS):
            at = first + tl.arange(0, KEYS)
            scores, rows = _score_block(
                query, inside, position, kv_cache, kv_cache_stride, keys, at, count, extra, radius,
                HEADS, SPAN, ADDITIVE, BIASED,
            )  # fmt: skip
            weights = tl.exp(scores - highest) / mass
            tl.atomic_add(attention + row * most_keys + at, weights, at < count)


@triton.jit(do_not_specialize=["blocks", "k", "asked_count"])
def topk(
    logits: tl.tensor,  # [rows, blocks, BLOCK]
    blocks: tl.tensor,
    maxima: tl.tensor,  # scratch: [rows, blocks]
    k: tl.tensor,
    asked: tl.tensor,  # [rows, asked_count]
    asked_count: tl.tensor,
    token_ids: tl.tensor,  # [rows, k]
    scores: tl.tensor,  # [rows, k + asked_count]
    BLOCK: tl.constexpr,
    BLOCKS: tl.constexpr,  # `blocks`, rounded up to a power of two
    NORMALISE: tl.constexpr,
) -> None:
    """Answer `LMHead.topk` for one row. The lower id wins a tie."""
    row = tl.program_id(0).to(tl.int64)
    lanes = tl.arange(0, BLOCK)
    logits += row * blocks * BLOCK
    maxima += row * blocks
    scores += row * (k + asked_count)
    highest = tl.full([BLOCK], -1e30, tl.float32)
    masses = tl.zeros([BLOCK], tl.float32)
    for first in range(0, blocks, BLOCK):
        at = first + lanes
        places = logits + at[:, None] * BLOCK + lanes[None, :]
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
    for first in range(0, asked_count, BLOCK):
        at = first + lanes
        wanted = tl.load(asked + row * asked_count + at, at < asked_count, 0)
        answers = tl.load(logits + wanted).to(tl.float32) - log_z
        tl.store(scores + k + at, answers, at < asked_count)

    tl.debug_barrier()  # other threads wrote the maxima
    every = tl.arange(0, BLOCKS)
    left = tl.load(maxima + every, every < blocks, -float("inf"))  # each block's best not yet taken
    last = tl.full([], float("inf"), tl.float32)
    last_id = tl.full([], -1, tl.int32)
    for rank in range(k):
        best, block = tl.max(left, 0, return_indices=True)
        ids = block * BLOCK + lanes
        logit = tl.load(logits + ids).to(tl.float32)
        untaken = (logit < last) | ((logit == last) & (ids > last_id))
        last = best
        last_id = block * BLOCK + tl.argmax(tl.where(untaken, logit, -float("inf")), 0)
        following = tl.max(tl.where(untaken & (ids != last_id), logit, -float("inf")), 0)
        left = tl.where(every == block, following, left)
        tl.store(token_ids + row * k + rank, last_id)
        tl.store(scores + rank, best - log_z)
