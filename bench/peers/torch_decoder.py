"""Samples from a Qwen3 model with PEFT's adapters, from a static cache under CUDA graphs.

It is about as quick as plain PyTorch gets. The adapters are merged into joined weights, a group's
prompt is computed once, and attention reads each key once for all the heads that share it. The
replies' lengths are known beforehand, so the batch shrinks with no copy and no wait for the host.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as functional

Attend = Callable[[int, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


class Merged:
    """Linear layers with one input, as one matrix that includes their adapters."""

    def __init__(self, *linears: Any) -> None:
        self.linears = linears
        self.weight = torch.cat([linear.base_layer.weight for linear in linears])

    def merge(self) -> None:
        parts = self.weight.split([linear.out_features for linear in self.linears])
        for linear, part in zip(self.linears, parts):
            a, b = linear.lora_A["default"].weight, linear.lora_B["default"].weight
            torch.addmm(linear.base_layer.weight, b, a, alpha=linear.scaling["default"], out=part)


class Block:
    def __init__(self, layer: Any, config: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.qkv = Merged(attention.q_proj, attention.k_proj, attention.v_proj)
        self.output = Merged(attention.o_proj)
        self.gate_up = Merged(mlp.gate_proj, mlp.up_proj)
        self.down = Merged(mlp.down_proj)
        self.input_norm = layer.input_layernorm.weight
        self.mlp_norm = layer.post_attention_layernorm.weight
        self.head_norms = torch.stack(
            [attention.q_norm.weight] * config.num_attention_heads
            + [attention.k_norm.weight] * config.num_key_value_heads
        )


class Decoder:
    """A graph serves a multiple of `row_unit` sequences, and of `key_unit` keys."""

    @torch.no_grad()
    def __init__(
        self, model: Any, sequences: int, longest: int, row_unit: int = 8, key_unit: int = 64
    ) -> None:
        self.model, self.config = model, model.config
        self.row_unit, self.key_unit = row_unit, key_unit
        self.blocks = [Block(layer, self.config) for layer in model.model.layers]
        self.graphs: dict[tuple[int, int], Callable[[], None]] = {}

        room, size = round_up(longest, key_unit), self.config.head_dim
        like = model.lm_head.weight
        shape = (len(self.blocks), sequences, self.config.num_key_value_heads, room, size)
        self.keys, self.values = like.new_zeros(shape), like.new_zeros(shape)
        self.tokens = like.new_zeros((sequences, room), dtype=torch.long)
        self.logprobs = like.new_zeros((sequences, room), dtype=torch.float)
        self.position = like.new_zeros(1, dtype=torch.long)
        self.places = torch.arange(room, device=like.device)
        cosines, sines = model.model.rotary_emb(like, self.places[None])
        sines[..., : size // 2] *= -1
        self.cosines, self.sines = cosines[0, :, None], sines[0, :, None]

    def norm(self, x: torch.Tensor, weight: torch.Tensor | None = None) -> torch.Tensor:
        return functional.rms_norm(x, x.shape[-1:], weight, self.config.rms_norm_eps)

    def hidden(self, tokens: torch.Tensor, positions: torch.Tensor, attend: Attend) -> torch.Tensor:
        """`attend` takes a block's number, and its q, k and v as [rows, heads, tokens, size]."""
        heads, size = self.config.num_attention_heads, self.config.head_dim
        key_heads = self.config.num_key_value_heads
        cosines, sines = self.cosines[positions], self.sines[positions]
        x = self.model.model.embed_tokens(tokens).flatten(0, 1)
        for number, block in enumerate(self.blocks):
            qkv = self.norm(x, block.input_norm) @ block.qkv.weight.T
            qk, v = qkv.view(*tokens.shape, -1, size).split([heads + key_heads, key_heads], 2)
            qk = self.norm(qk) * block.head_norms
            q, k = torch.addcmul(qk * cosines, qk.roll(size // 2, -1), sines).split(heads, 2)
            mixed = attend(number, q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2))
            x.addmm_(mixed.transpose(1, 2).reshape(len(x), -1), block.output.weight.T)
            gate, up = (self.norm(x, block.mlp_norm) @ block.gate_up.weight.T).chunk(2, -1)
            x.addmm_(functional.silu(gate) * up, block.down.weight.T)
        return self.norm(x, self.model.model.norm.weight)

    def prefill(self, prompts: torch.Tensor, groups: torch.Tensor) -> None:
        """Leaves the prompts' last tokens to the first decoding step."""
        count = prompts.shape[1] - 1

        def attend(block: int, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
            self.keys[block, :, :, :count] = k[groups]
            self.values[block, :, :, :count] = v[groups]
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

        self.hidden(prompts[:, :count], self.places[:count], attend)
        self.tokens[:, : count + 1] = prompts[groups]
        self.position.fill_(count)

    def decode(self, rows: int, span: int) -> None:
        """One token for each of the first `rows` sequences, which have at most `span` keys."""
        mask = self.keys.new_zeros(1, 1, 1, span)
        mask.masked_fill_(self.places[:span] > self.position, -torch.inf)

        def attend(block: int, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
            keys, values = self.keys[block, :rows], self.values[block, :rows]
            keys.index_copy_(2, self.position, k)
            values.index_copy_(2, self.position, v)
            grouped = q.reshape(rows, k.shape[1], -1, q.shape[-1])
            return functional.scaled_dot_product_attention(
                grouped, keys[:, :, :span], values[:, :, :span], mask
            ).reshape(q.shape)

        last = self.tokens[:rows].index_select(1, self.position)
        logits = self.model.lm_head(self.hidden(last, self.position, attend))
        logprobs = logits.log_softmax(-1, dtype=torch.float)
        drawn = (logprobs - torch.empty_like(logprobs).exponential_().log_()).argmax(-1, True)
        self.position += 1
        self.tokens[:rows].index_copy_(1, self.position, drawn)
        self.logprobs[:rows].index_copy_(1, self.position, logprobs.gather(1, drawn))

    def sizes(self, prompt_tokens: int, lengths: list[int]) -> list[tuple[int, int]]:
        """The rows and the span of each decoding step."""
        running = [sum(length > drawn for length in lengths) for drawn in range(max(lengths))]
        rows = [min(round_up(count, self.row_unit), len(lengths)) for count in running]
        return [(n, round_up(prompt_tokens + i, self.key_unit)) for i, n in enumerate(rows)]

    @torch.no_grad()
    def capture(self, sizes: Iterable[tuple[int, int]]) -> None:
        """On a CPU the steps stay plain calls."""
        on_gpu = self.tokens.is_cuda
        pool = torch.cuda.graph_pool_handle() if on_gpu else None
        for size in sorted(set(sizes), reverse=True):
            self.graphs[size] = partial(self.decode, *size)
            if on_gpu:
                self.position.zero_()
                self.decode(*size)  # libraries set themselves up outside a capture
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, pool=pool):
                    self.decode(*size)
                self.graphs[size] = graph.replay

    @torch.no_grad()
    def sample(
        self, prompts: torch.Tensor, groups: torch.Tensor, sizes: list[tuple[int, int]]
    ) -> None:
        """Fills `tokens` and `logprobs`. Row i continues `prompts[groups[i]]`, and the rows are in
        order of length, the longest first."""
        for block in self.blocks:
            for linear in (block.qkv, block.output, block.gate_up, block.down):
                linear.merge()
        self.prefill(prompts, groups)
        for size in sizes:
            self.graphs[size]()
