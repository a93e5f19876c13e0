"""The shape of `Report.figures`."""

from typing import TypedDict

Ranked = list[list[str | int]]  # [token, count] pairs, as JSON has them


class Rare(TypedDict):
    at_most: int
    distinct: int
    share_of_distinct: float
    share_of_tokens: float


class Costs(TypedDict):
    max_len: int
    texts_cut: float
    tokens_lost: float
    padding: float


class Residue(TypedDict):
    markup: str
    token: str
    rank: int
    count: int
    share_of_texts: float
    pattern: str


class Unknown(TypedDict):
    rate: float
    rate_when_built: float | None
    distinct: int
    commonest: Ranked


class Figures(TypedDict):
    texts: int
    tokens: int
    distinct: int
    coverage_sizes: dict[str, int]  # by percent
    rare: list[Rare]
    commonest: Ranked
    lengths: dict[str, int]  # by percentile
    max_len: list[Costs]
    suggested_max_len: int
    residue: list[Residue]
    advice: list[str]
    unknown: Unknown | None  # None without a vocabulary
