"""Settings as a TOML file."""

import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from a3c.config.fields import by_field_name
from a3c.config.settings import Config, plain_settings
from a3c.errors import UsageError

FORMAT = 1


def read(path: Path) -> dict[str, Any]:
    """By field name. Which names are valid depends on the algorithm, so the caller checks them."""
    try:
        return _checked(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: {error}") from error
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from error


def is_whole(path: Path) -> bool:
    """False if a run's own file is missing, or is only the start of what `render` writes.

    That is `format`, and then the settings in sorted order as far as `wrappers`. A file of any other shape
    was edited by hand, and is taken as it is.
    """
    if not path.is_file():
        return False
    text = path.read_text("utf-8-sig", errors="replace").rstrip("\0")  # a power cut can leave zeros
    if re.search(r'(?ms)^\s*wrappers?\s*=\s*(\[.*\]|".*")', text):
        return True
    first_line, names = text.partition("\n")[0], re.findall(r"(?m)^(\w+) = ", text)[1:]
    begins_as_ours = first_line == f"format = {FORMAT}" or f"format = {FORMAT}".startswith(text)
    return not (begins_as_ours and names == sorted(names))


def read_what_is_left(path: Path) -> dict[str, Any]:
    """Of a file that is not whole. Its last line is left out, since `steps = 10` may have been 1000000."""
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig").rpartition("\n")[0] + "\n")
    except (OSError, ValueError):
        return {}
    return _checked(settings)


def render(config: Config) -> str:
    return tomli_w.dumps({"format": FORMAT} | dict(sorted(plain_settings(config).items())))


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    if (found := settings.pop("format", FORMAT)) != FORMAT:
        raise UsageError(f"it has format {found!r}, but this a3c reads {FORMAT}: upgrade it")
    return by_field_name(settings)
