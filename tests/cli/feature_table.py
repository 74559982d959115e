"""Rows with each kind of feature, and DeepFM's equations on them."""

from pathlib import Path

import torch

ROWS = 64
FIRST_ROW = 3  # Of a table with a vocabulary.


class Table:
    """Random rows, as `train.csv` and as tensors. Every number is exact in float32."""

    def __init__(self, task):
        generator = torch.Generator().manual_seed(1)

        def draw(bound, *shape):
            return torch.randint(bound, (ROWS, *shape), generator=generator)

        self.user, self.item, self.history = draw(6), draw(6), draw(6, 4)
        self.present = torch.arange(4) < 1 + draw(2)[:, None] * draw(2)[:, None] * 3
        self.price, self.image = draw(16, 1).double() / 8 - 1, draw(16, 3).double() / 8 - 1
        self.weight = draw(8).double() / 4 + 0.25
        labels = {"binary": draw(5) / 4, "multiclass": draw(3), "regression": draw(200) + 50}
        self.label = labels[task].double()
        lines = ["y,w,user,item,history,price,image"]
        for i in range(ROWS):
            history = "|".join(map(str, self.history[i][self.present[i]].tolist()))
            image = " ".join(map(str, self.image[i].tolist()))
            start = f"{self.label[i]:g},{self.weight[i]:g},{self.user[i]},{self.item[i]}"
            lines.append(f"{start},{history},{self.price[i, 0]:g},{image}")
        Path("train.csv").write_text("\n".join(lines) + "\n")
        Path("ids.txt").write_text("0\n1\n2\n3\n4\n5\n")

    def fields(self, w, role, project):
        def rows(table, ids):
            return w[f"{role}:{table}"][FIRST_ROW + ids]

        mask = self.present[:, :, None]
        history = (rows("item", self.history) * mask).sum(1) / mask.sum(1)
        parts = [rows("user", self.user), project(rows("item", self.item)), project(history)]
        parts += [self.price @ w[f"number_{role}:price"], self.image @ w[f"number_{role}:image"]]
        return torch.stack(parts, 1)

    def deepfm(self, w):
        fields = self.fields(w, "vectors", lambda x: x @ w["projection:item"])
        i, j = torch.triu_indices(5, 5, 1)
        products = (fields[:, i] * fields[:, j]).sum(1)
        pairs = products @ w.get("fm.readout.weight", torch.ones(4, 1, dtype=torch.float64))
        hidden = (fields.flatten(1) @ w["mlp.0.weight"] + w["mlp.0.bias"]).relu()
        deep = hidden @ w["mlp.1.weight"] + w["mlp.1.bias"]
        return self.fields(w, "linear", lambda x: x).sum(1) + pairs + deep
