"""Metrics as the engine sends them. Hooks import this too, so it needs no extension."""

from __future__ import annotations

import math
from collections.abc import Mapping


def metric_values(metrics: Mapping[str, float | None]) -> dict[str, float]:
    """JSON has no NaN."""
    return {name: math.nan if value is None else value for name, value in metrics.items()}
