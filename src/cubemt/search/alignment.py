"""Aligning a hypothesis's tokens to its source, from the attention that search recorded."""

import numpy as np
from numpy.typing import NDArray


def align(attention: NDArray[np.float32], tokens: int) -> list[int]:
    """Return the source position of each of the first `tokens` tokens.

    `attention` is [steps, first layer | later layers, source]. Later layers look at the word
    about to be translated, and a Transformer's first layer at the word just translated (Chen et
    al., 2020). Each source position's weights are scaled to sum to one, since a few positions
    draw attention at every step.
    """
    behind, ahead = (attention[:, part] + 1e-9 for part in (0, 1))
    behind = np.concatenate([behind[1:], behind.mean(0, keepdims=True)])[:tokens]
    ahead = ahead[:tokens]
    return (behind / behind.sum(0) * (ahead / ahead.sum(0))).argmax(1).tolist()
