"""Where Hugging Face checkpoints keep each of the Transformer's parameters.

A table maps one of our names to the stored tensors that, joined, make it up.
"""

from cubemt.models.config import TransformerConfig

Names = dict[str, list[str]]


def _stacks(config: TransformerConfig) -> dict[str, range]:
    return {"encoder": range(config.encoder_layers), "decoder": range(config.decoder_layers)}


def _block(ours: str, norm: str, config: TransformerConfig, **linears: list[str]) -> Names:
    """Name one residual block's modules."""
    names = {f"{ours}.{part}": stored for part, stored in linears.items()}
    return names | {f"{ours}.in_proj.norm" if config.pre_norm else f"{ours}.norm": [norm]}


def _attention(
    stack: str,
    depth: int,
    config: TransformerConfig,
    cross: bool,
    norm: str,
    projections: list[str],
) -> Names:
    query, key, value, out = projections
    if cross:
        ours = f"{stack}.cross_attention.{depth}"
        return _block(ours, norm, config, in_proj=[query], kv_proj=[key, value], out_proj=[out])
    ours = f"{stack}.self_attention.{depth}"
    return _block(ours, norm, config, in_proj=[query, key, value], out_proj=[out])


def _parameters(modules: Names, config: TransformerConfig) -> Names:
    kinds = ("weight", "bias") if config.bias else ("weight",)
    return {
        f"{ours}.{kind}": [f"{name}.{kind}" for name in stored]
        for ours, stored in modules.items()
        for kind in kinds
    }


def t5_names(config: TransformerConfig) -> Names:
    modules: Names = {}
    widening = ["wi_0", "wi_1"] if config.activation.startswith("gated") else ["wi"]
    for stack, depths in _stacks(config).items():
        modules[f"{stack}.norm"] = [f"{stack}.final_layer_norm"]
        modules[f"{stack}.relative"] = [
            f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
        ]
        kinds = ["SelfAttention", "EncDecAttention"] if stack == "decoder" else ["SelfAttention"]
        for depth in depths:
            for index, kind in enumerate(kinds):
                at = f"{stack}.block.{depth}.layer.{index}"
                projections = [f"{at}.{kind}.{letter}" for letter in "qkvo"]
                modules |= _attention(
                    stack, depth, config, index == 1, f"{at}.layer_norm", projections
                )
            at = f"{stack}.block.{depth}.layer.{len(kinds)}"
            modules |= _block(
                *(f"{stack}.feed_forward.{depth}", f"{at}.layer_norm", config),
                in_proj=[f"{at}.DenseReluDense.{name}" for name in widening],
                out_proj=[f"{at}.DenseReluDense.wo"],
            )
    return _parameters(modules, config)


def bart_names(config: TransformerConfig) -> Names:
    """The layout that Marian and M2M100 share."""
    modules: Names = {}
    for stack, depths in _stacks(config).items():
        if config.pre_norm:
            modules[f"{stack}.norm"] = [f"model.{stack}.layer_norm"]
        kinds = ["self_attn", "encoder_attn"] if stack == "decoder" else ["self_attn"]
        for depth in depths:
            at = f"model.{stack}.layers.{depth}"
            for index, kind in enumerate(kinds):
                projections = [f"{at}.{kind}.{name}_proj" for name in ("q", "k", "v", "out")]
                norm = f"{at}.{kind}_layer_norm"
                modules |= _attention(stack, depth, config, index == 1, norm, projections)
            modules |= _block(
                *(f"{stack}.feed_forward.{depth}", f"{at}.final_layer_norm", config),
                in_proj=[f"{at}.fc1"],
                out_proj=[f"{at}.fc2"],
            )
    return _parameters(modules, config)
