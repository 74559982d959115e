"""dssm and multiview-simnet in PyTorch."""

import torch
from text_pairs import bag, padded
from torch.nn import functional


class Twin:
    """The equations, a row at a time and without masks. The weights have Scull's names."""

    def __init__(self, matcher, weights):
        self.model, self.form, self.sizes = matcher.model, matcher.form, matcher.sizes
        self.weights = {
            name: torch.tensor(w, dtype=torch.float64, requires_grad=True)
            for name, w in weights.items()
        }

    def dense(self, name, x):
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def tower(self, name, words):
        x = torch.tensor(bag(words))
        default = ["relu" if self.form == "2.x" else "tanh"] * len(self.sizes["fc_sizes"])
        for layer, activation in enumerate(self.sizes.get("fc_acts", default)):
            x = self.dense(f"{name}.{layer}", x)
            x = x if activation == "none" else getattr(torch, activation)(x)
        return x

    def pytorchs_gru(self, x):
        w = self.weights
        cell = torch.nn.GRU(x.shape[1], len(w["gru.state.weight"]), device="meta")
        named = {"weight_ih_l0": w["gru.input.weight"].T, "bias_ih_l0": w["gru.input.bias"]}
        named |= {"weight_hh_l0": w["gru.state.weight"].T, "bias_hh_l0": w["gru.state.bias"]}
        return torch.func.functional_call(cell, named, (x,))[0]

    def older_gru(self, x):
        u_r, u_z, u_c = self.weights["gru.state.weight"].chunk(3, 1)
        states = [torch.zeros(len(u_r), dtype=torch.float64)]
        for ready in x @ self.weights["gru.input.weight"] + self.weights["gru.state.bias"]:
            h, (x_r, x_z, x_c) = states[-1], ready.chunk(3)
            r, z = torch.sigmoid(x_r + h @ u_r), torch.sigmoid(x_z + h @ u_z)
            states.append((1 - z) * h + z * torch.tanh(x_c + (r * h) @ u_c))
        return torch.stack(states[1:])

    def encoder(self, side, words):
        x = self.weights["tokens.vectors"][words]
        if self.form == "2.x":
            x = x * (torch.tensor(words) != 0)[:, None]
        kind = self.sizes.get(f"{side}_encoder", "gru")
        if kind == "bow":
            return self.dense(side, x.sum(0))
        if kind == "cnn":
            x = functional.pad(x, (0, 0, 1, 1))
            states = torch.tanh(self.dense("cnn", torch.hstack([x[:-2], x[1:-1], x[2:]])))
        else:
            states = self.pytorchs_gru(x) if self.form == "2.x" else self.older_gru(x)
        return self.dense(side, states.max(0).values)

    def cosines(self, row):
        """With the positive, and then with each negative."""
        if self.model == "dssm":
            query = self.tower("query", row[0])
            others = [self.tower("document", words) for words in row[1:]]
        else:
            row = padded(row) if self.form == "2.x" else row
            query = self.encoder("query", row[0])
            others = [self.encoder("title", words) for words in row[1:]]
        return functional.cosine_similarity(query[None], torch.stack(others))

    def loss(self, cosines):
        if self.model == "dssm":
            return -torch.log_softmax(cosines, 0)[0]
        return torch.relu(self.sizes.get("margin", 0.1) - cosines[0] + cosines[1:]).sum()

    def backward(self, rows):
        """Returns each row's loss."""
        losses = torch.stack([self.loss(self.cosines(row)) for row in rows])
        is_summed = (self.model, self.form) == ("dssm", "1.8")
        (losses.sum() if is_summed else losses.mean()).backward()
        return losses.tolist()
