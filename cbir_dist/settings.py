"""Settings: flags first, then `CBIR_*` variables, then a TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from cbir_dist.errors import UsageError
from cbir_dist.layout import Layout

EMBEDDED = "embedded"
"""As a Milvus URI: back to the Milvus Lite in the index folder."""


class Settings(BaseSettings):
    """docs/settings.md describes each field."""

    model_config = SettingsConfigDict(
        env_prefix="CBIR_", env_ignore_empty=True, extra="forbid", frozen=True, hide_input_in_errors=True
    )

    index: Path = Field(default_factory=lambda: user_data_path("cbir-dist", appauthor=False) / "index")
    recipe: str | None = None
    workers: int | None = Field(default=None, ge=1, le=10_000)
    file_timeout: float = Field(default=60, gt=0, le=86_400)
    device: Literal["cpu", "cuda", "coreml"] = "cpu"
    metrics_port: int | None = Field(default=None, ge=1, le=65_535)

    ray_address: str | None = None
    catalog_uri: SecretStr | None = None
    milvus_uri: str | None = None
    milvus_token: SecretStr | None = None
    milvus_ca_file: Path | None = None
    milvus_server_name: str | None = None
    milvus_patience: float = Field(default=120, ge=0, le=86_400)

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65_535)
    token: SecretStr | None = None
    write_token: SecretStr | None = None
    actors: int | None = Field(default=None, ge=1, le=256)
    shards: int | None = Field(default=None, ge=1, le=256)
    query_timeout: float = Field(default=30, gt=0, le=86_400)
    queue_limit: int = Field(default=128, ge=1, le=100_000)
    upload_limit: int = Field(default=64, ge=1, le=1024)

    @field_validator("index", "milvus_ca_file")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        if path is None:
            return None
        path = Path(os.path.expanduser(path)).absolute()
        if str(path) != os.fsencode(path).decode(errors="replace"):
            raise ValueError("Milvus needs a path that is valid UTF-8")
        return path

    @field_validator("catalog_uri")
    @classmethod
    def _postgres_address(cls, uri: SecretStr | None) -> SecretStr | None:
        if uri is None:
            return None
        if not (found := re.fullmatch(r"postgres(?:ql)?://(.*)", text := uri.get_secret_value().strip())):
            raise ValueError("write it as postgresql://USER:PASSWORD@HOST/DATABASE")
        # A piece of such a password would be taken for the host, and be shown in errors.
        if re.search(r"[@/?].*@", found[1]):
            raise ValueError("in a name or a password, write @ as %40, / as %2F and ? as %3F")
        return SecretStr(text)

    @property
    def layout(self) -> Layout:
        return Layout.of(self.index, self.catalog_uri.get_secret_value() if self.catalog_uri else None)

    @field_validator("milvus_uri")
    @classmethod
    def _plain_address(cls, uri: str | None) -> str | None:
        if uri is None or uri == EMBEDDED:
            return uri
        if "@" in uri:  # the catalog remembers the URI
            raise ValueError("it must not hold credentials; put them in CBIR_MILVUS_TOKEN")
        if not uri.startswith(("http://", "https://")) or uri.endswith(".db"):
            raise ValueError(f"write it as http://HOST:19530, https://HOST:19530 or {EMBEDDED}")
        return uri.rstrip("/")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Merge the three layers. A flag that is None was not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    name = config or os.environ.get("CBIR_CONFIG")
    config = Path(os.path.expanduser(name)) if name else None
    try:
        return Settings(**{**_read(config), **EnvSettingsSource(Settings)(), **given})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            known = ", ".join(Settings.model_fields)
            raise UsageError(f"Unknown setting {name!r}. The settings are: {known}.") from None
        raise UsageError(f"Bad setting {name} (CBIR_{name.upper()}): {problem['msg']}.") from None


def _read(config: Path | None) -> dict[str, Any]:
    if config is None:
        return {}
    try:
        values = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read the settings file {config}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"The settings file {config} is not UTF-8: save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"The settings file {config} is not valid TOML: {error}.") from None
    values = {name: value for name, value in values.items() if value != ""}  # as for variables: not set
    # Paths start from the file, so that it means the same in a nightly job as in a shell.
    for name, value in values.items():
        if isinstance(value, str) and (name in ("index", "milvus_ca_file") or value.endswith(".toml")):
            values[name] = str(config.absolute().parent / os.path.expanduser(value))
    return values
