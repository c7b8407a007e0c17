"""Annotations that give a setting its valid range. Bindings are checked against them."""

import dataclasses
import math
from typing import Annotated


@dataclasses.dataclass(frozen=True)
class Range:
    """An interval of finite numbers. Ends are included unless marked open."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False

    def __contains__(self, value: float) -> bool:
        above = value > self.low if self.open_low else value >= self.low
        below = value < self.high if self.open_high else value <= self.high
        return above and below

    def __str__(self) -> str:
        limits = []
        if math.isfinite(self.low):
            limits.append(f"{'>' if self.open_low else '>='} {self.low:.12g}")
        if math.isfinite(self.high):
            limits.append(f"{'<' if self.open_high else '<='} {self.high:.12g}")
        return " and ".join(limits)


Count = Annotated[int, Range(0)]
Size = Annotated[int, Range(1)]
Weight = Annotated[float, Range(0)]
Positive = Annotated[float, Range(0, open_low=True)]
Fraction = Annotated[float, Range(0, 1)]
Discount = Annotated[float, Range(0, 1, open_high=True)]
