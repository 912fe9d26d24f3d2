"""What a new generation can take from the one in use, and so need not compute again."""

from dataclasses import dataclass, replace

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.generations import Generation, active_generation
from cbir_dist.features.registry import TEXT
from cbir_dist.model.encoding import Encoding, Share
from cbir_dist.model.recipe import Recipe


@dataclass(frozen=True)
class CarryOver:
    """For the pictures that `old` has, only `computed` is made anew."""

    old: FeatureTables
    computed: Share

    @classmethod
    def to(cls, catalog: Catalog, new: Generation) -> CarryOver | None:
        """None if nothing can be taken."""
        old = active_generation(catalog)
        if old is None or old.id == new.id or TEXT not in new.spaces:
            return None
        before, after = Recipe.from_json(old.recipe), Recipe.from_json(new.recipe)
        same = {name for name, sum in new.arrays.items() if sum is not None and old.arrays.get(name) == sum}
        if (before.text, before.side) == (after.text, after.side) and f"{TEXT}-identity" in same:
            return cls(FeatureTables(catalog, old), "rest")
        if before.differs_only_in_text(after) and all(
            n in same or n.startswith(f"{TEXT}-") for n in new.arrays
        ):
            return cls(FeatureTables(catalog, old), "text")
        return None

    def shares(self, digests: list[bytes]) -> dict[bytes, Share]:
        return dict.fromkeys(self.old.known(digests), self.computed)

    def completed(self, picture: int, fresh: Encoding) -> Encoding | None:
        """None for a frame that the old generation did not sample."""
        if fresh.thumbnail and TEXT in fresh.vectors:
            return fresh
        if not self.old.has(picture):
            return None
        old = self.old.encoding(picture)
        if self.computed == "text":
            return replace(old, vectors=old.vectors | fresh.vectors)
        return replace(fresh, vectors=fresh.vectors | {TEXT: old.vectors[TEXT]})
