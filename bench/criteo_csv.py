"""Generated rows in Criteo's columns, as a CSV file with a header."""

from pathlib import Path

import pyarrow

from bench.program import generate

NUMBERS = [f"I{n}" for n in range(1, 14)]
TOKENS = [f"C{n}" for n in range(1, 27)]
ARROW_TYPES = {
    **dict.fromkeys(["label", *NUMBERS], pyarrow.int64()),
    **dict.fromkeys(TOKENS, pyarrow.string()),
}
# A config's `data`, with numbers in 32 buckets and tokens as exact keys.
DATA_KEYS = {
    "label": "label",
    "features": [
        {"name": NUMBERS, "type": "number", "buckets": 32},
        {"name": TOKENS, "type": "id"},
    ],
}


def write(folder: Path, rows: int) -> Path:
    raw, path = generate(folder, rows, "criteo-raw"), folder / "rows.csv"
    path.write_bytes(",".join(ARROW_TYPES).encode() + b"\n" + raw.read_bytes().replace(b"\t", b","))
    raw.unlink()
    return path
