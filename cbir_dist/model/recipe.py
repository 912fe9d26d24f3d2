"""Recipes: which features make which vectors. docs/features.md gives the format."""

import dataclasses
import json
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    WrapValidator,
    create_model,
    model_validator,
)

from cbir_dist.errors import UsageError
from cbir_dist.features.registry import FEATURES, POOLED_LCF, TEXT, feature_class

_SHIPPED = Path(__file__).parent / "recipes"
_WEIGHTED = (*FEATURES, POOLED_LCF)
_DEFAULT_WEIGHTS: dict[str, dict[str, float]] = {
    "fusion": {},
    "lcf": {"lcf": 1.0},
    "shape": {"keypoint": 1.0},
}


# The validators below raise ValueError(text before the key's place, text after it).
def _value(kind: type, least: float | None = None, most: float | None = None) -> Any:
    """The annotation of a setting, whose error says what is allowed."""
    noun = {bool: "true or false", str: "a name in quotes", int: "a whole number", float: "a number"}[kind]
    allowed = noun if least is None else f"{noun} from {least} to {most}"

    def explain(value: Any, validate: Any) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError("", f" must be {allowed}, not {value!r}.") from None

    limits = Field(strict=True, ge=least, le=most, min_length=1 if kind is str else None)
    return Annotated[kind, limits, WrapValidator(explain)]


def _check_keys(table: Any, keys: Collection[str]) -> Any:
    if not isinstance(table, dict):
        raise ValueError("", f" must be a table, not {table!r}.")
    if unknown := [key for key in table if key not in keys]:
        raise ValueError("unknown key '", f".{unknown[0]}'. The keys there are: {', '.join(keys) or 'none'}.")
    return table


def _keys(keys: Collection[str]) -> BeforeValidator:
    return BeforeValidator(lambda table: _check_keys(table, keys))


class _Table(BaseModel, frozen=True, defer_build=True):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        return _check_keys(table, cls.model_fields)


_Weight: Any = _value(float, 0.001, 1000)
_Dimensions: Any = _value(int, 2, 2048)
_Whiten: Any = _value(float, 0, 0.5)
_Flag: Any = _value(bool)
_Side: Any = _value(int, 64, 1024)
_Sample: Any = _value(int, 1, 5000)
_Keypoints: Any = _value(int, 0, 4000)


class SpaceRecipe(_Table, frozen=True):
    """How a learned space is made: features with their weights, reduced by PCA."""

    dimensions: _Dimensions = 128
    whiten: _Whiten = 0.0
    balance: _Flag = False
    weights: Annotated[
        dict[str, _Weight], _keys(_WEIGHTED), AfterValidator(lambda weights: dict(sorted(weights.items())))
    ] = {}
    """By name, which is the order in which stored models join the features."""

    @property
    def features(self) -> set[str]:
        return {"lcf" if name == POOLED_LCF else name for name in self.weights}


class _RecipeFile(_Table, frozen=True):
    side: _Side = 320
    """The longest side of the working image."""
    sample: _Sample = 2000
    """The most photos to learn from."""
    keypoints: _Keypoints = 0
    """The most keypoints to keep of a photo."""
    features: Annotated[dict[str, Any], _keys(FEATURES)] = {}
    spaces: Annotated[dict[str, SpaceRecipe], _keys(_DEFAULT_WEIGHTS)] = {}
    text: Any = None
    """The settings of the network for a search by words, if there is to be one."""


class Recipe(_RecipeFile, frozen=True):
    """A checked recipe, with every default filled in."""

    name: str

    @property
    def has_keypoints(self) -> bool:
        return self.keypoints > 0

    @property
    def has_network(self) -> bool:
        return bool(self.text) or "dino" in self.features

    def with_defaults(self) -> Recipe:
        """A stored recipe, with the settings that its features have gained since."""

        def defaults(name: str) -> dict[str, Any]:
            feature: Any = feature_class(name)
            return {field.name: field.default for field in dataclasses.fields(feature)}

        return self.model_copy(
            update={"features": {n: defaults(n) | own for n, own in self.features.items()}}
        )

    def differs_only_in_text(self, other: Recipe) -> bool:
        first, second = (
            recipe.with_defaults().model_dump(exclude={"name", TEXT}) for recipe in (self, other)
        )
        return first == second

    def to_json(self) -> str:
        return json.dumps(self.model_dump(), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.model_validate(json.loads(text))

    def __hash__(self) -> int:
        return hash(self.to_json())


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_recipe(name_or_file: str | Path) -> Recipe:
    """A shipped recipe by its name, or the recipe in a TOML file."""
    shipped = name_or_file in shipped_recipes()
    path = _SHIPPED / f"{name_or_file}.toml" if shipped else Path(name_or_file).expanduser()
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        recipe = _complete(path.stem, _validate(_RecipeFile, table))
    except OSError as error:
        raise UsageError(
            f"Cannot read the recipe {str(name_or_file)!r}: {error.strerror}. "
            f"Name a TOML file or one of: {', '.join(shipped_recipes())}."
        ) from None
    except UnicodeDecodeError:
        raise UsageError(f"The recipe {path} is not UTF-8: save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"The recipe {path} is not valid TOML: {error}.") from None
    except UsageError as error:
        raise UsageError(f"In the recipe {path}: {error}") from None
    for name in [*recipe.features, *([TEXT] if recipe.text else [])]:
        feature_class(name).check_installed()
    return recipe


def _validate[T: BaseModel](model: type[T], table: Any, *place: str) -> T:
    """Check a table, and raise its first fault as one line. `place` is where the table is in the file."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
        before, after = fault["ctx"]["error"].args
        key = ".".join([*place, *map(str, fault["loc"])])
        raise UsageError(before + key + (after if key else after.removeprefix("."))) from None


def _complete(name: str, file: _RecipeFile) -> Recipe:
    """Fill in the default spaces and each feature's settings, and check that the parts fit together."""
    if "shape" in file.spaces and not file.keypoints:
        raise UsageError("spaces.shape needs keypoints: set keypoints = 500, say.")
    spaces = {}
    for key, weights in _DEFAULT_WEIGHTS.items():
        if key != "shape" or file.keypoints:
            given = file.spaces.get(key, SpaceRecipe()).model_dump(exclude_unset=True)
            spaces[key] = {"weights": weights, **given}
            if not spaces[key]["weights"]:
                raise UsageError(f"spaces.{key}.weights must name at least one of: {', '.join(_WEIGHTED)}.")
    used = sorted(set().union(*(SpaceRecipe(**space).features for space in spaces.values())))
    if unused := sorted(set(file.features) - set(used)):
        raise UsageError(f"no space uses features.{unused[0]}: give it a weight, or leave it out.")
    features = {
        key: _feature_settings(key, file, file.features.get(key, {}), "features", key) for key in used
    }
    text = None if file.text is None else _feature_settings(TEXT, file, file.text, TEXT)
    return Recipe.model_validate(
        {**dict(file), "name": name, "features": features, "spaces": spaces, TEXT: text}
    )


def _feature_settings(name: str, file: _RecipeFile, given: Any, *place: str) -> dict[str, Any]:
    """A feature's settings, checked against the fields of its class."""
    feature: Any = feature_class(name)
    if feature.needs_keypoints and not file.keypoints:
        raise UsageError(f"the feature {name} needs keypoints: set keypoints = 500, say.")
    fields: dict[str, Any] = {
        field.name: (_value(type(field.default), *field.metadata.get("range", ())), field.default)
        for field in dataclasses.fields(feature)
    }
    settings = create_model(name, __base__=_Table, **fields)
    return _validate(settings, given, *place).model_dump()
