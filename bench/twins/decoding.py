"""Beam search and Viterbi's algorithm, written plainly over PyTorch's twins."""

from collections.abc import Sequence

import torch

from bench.classic.rows import side_arrays
from bench.twins.classic import Side, Tensor
from bench.twins.classic_torch import TorchTrainer


def translate(twin: TorchTrainer, text: Sequence[int], width: int, penalty: float = 1) -> list[int]:
    with torch.no_grad():
        return _search(twin, text, width, penalty)


def _search(twin: TorchTrainer, text: Sequence[int], width: int, penalty: float) -> list[int]:
    def side(texts: Sequence[Sequence[int]]) -> Side:
        return Side.of(twin.prepare(side_arrays("", texts)), "")

    twin.ops.is_training = False
    words = twin.ops.weights["decoder.words"]
    longest = len(twin.ops.weights["decoder.positions"]) - 1
    source = side([text])
    memory = twin.network.encode(source)
    open_targets: list[tuple[float, list[int]]] = [(0, [])]
    ended: list[tuple[float, list[int]]] = []
    while open_targets:
        count, length = len(open_targets), len(open_targets[0][1])
        shared = source._replace(
            spread=source.spread.expand(count, -1), mask=source.mask.expand(count, -1)
        )
        states = twin.network.decode(side([[0, *t] for _, t in open_targets]), memory, shared)
        logs = (states[length :: length + 1] @ words.T).log_softmax(1)
        logs = logs[:, : -1 if length < longest else 1].double()
        totals = logs + torch.tensor([total for total, _ in open_targets])[:, None]
        best = totals.ravel().topk(min(width - len(ended), totals.numel()))
        parents, open_targets = open_targets, []
        for total, place in zip(best.values.tolist(), best.indices.tolist(), strict=True):
            parent, word = divmod(place, totals.shape[1])
            if word == 0:
                ended.append((total / (length + 1) ** penalty, parents[parent][1]))
            else:
                open_targets.append((total, [*parents[parent][1], word]))
    return max(ended)[1]


def best_tags(logits: Tensor, transitions: Tensor) -> list[int]:
    """For one text, of [length, numbers]. The first number and the last are no tags."""
    logits, between = logits[:, 1:-1], transitions[1:-1, 1:-1]
    totals, choices = transitions[0, 1:-1] + logits[0], []
    for row in logits[1:]:
        totals, earlier = (totals[:, None] + between).max(0)
        totals = totals + row
        choices.append(earlier)
    path = [int(totals.argmax())]
    for earlier in reversed(choices):
        path.append(int(earlier[path[-1]]))
    return [1 + tag for tag in reversed(path)]
