"""The outcome of an evaluation."""

from dataclasses import dataclass

from cbir_dist.evaluate.measures import Scores


@dataclass(frozen=True)
class Row:
    """One method of a paper, or one recipe."""

    name: str
    distance: str | None
    """None for a recipe."""
    scores: Scores
    rows_searched: float
    """The mean share of the pictures that a query was compared with."""
    published: float | None = None

    @property
    def title(self) -> str:
        return f"{self.name} ({self.distance})" if self.distance else f"recipe {self.name}"


@dataclass(frozen=True)
class Report:
    dataset: str
    measure: str
    images: int
    queries: int
    whole: bool
    """Whether the pictures are a whole public set and nothing else."""
    k: int | None
    """The hits that each recipe was asked for."""
    rows: tuple[Row, ...]
    notes: tuple[str, ...]
