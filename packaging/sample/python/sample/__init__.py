"""A tiny inference runtime: one dense layer with a ReLU."""

from array import array
from collections.abc import Sequence

from sample import _core

__all__ = ["Session", "has_gpu_support"]


def has_gpu_support() -> bool:
    """Whether this is the GPU package. It says nothing about this machine."""
    return _core.has_gpu_support()


class Session:
    def __init__(
        self,
        weights: Sequence[Sequence[float]],
        bias: Sequence[float],
        optimization_level: int = 1,
        device: int | None = None,
    ) -> None:
        """`device` is a GPU's id, or None for the CPU."""
        if len(weights) != len(bias) or len({len(row) for row in weights}) != 1:
            raise ValueError("weights needs one row for each bias, and rows of one length")
        self._rows, self._columns = len(weights), len(weights[0])
        flat = array("f", (value for row in weights for value in row))
        self._session = _core.create(flat.tobytes(), array("f", bias).tobytes(), optimization_level, device)

    def run(self, values: Sequence[float]) -> list[float]:
        if len(values) != self._columns:
            raise ValueError(f"the layer takes {self._columns} values, not {len(values)}")
        return array("f", _core.run(self._session, array("f", values).tobytes(), self._rows)).tolist()
