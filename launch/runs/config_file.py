"""Settings as a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from a3c.config.settings import Config, by_field_name, plain_settings
from a3c.errors import UsageError

FORMAT = 1


def read(path: Path) -> dict[str, Any]:
    """By field name. Which names are valid depends on the algorithm, so the caller checks them."""
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
        if (found := settings.pop("format", FORMAT)) != FORMAT:
            raise UsageError(f"it has format {found!r}, but this a3c reads {FORMAT}: upgrade it")
        return by_field_name(settings)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: {error}") from error
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from error


def render(config: Config) -> str:
    return tomli_w.dumps({"format": FORMAT} | dict(sorted(plain_settings(config).items())))
