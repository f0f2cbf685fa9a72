"""Settings that name code. From a learner or a lone checkpoint, that runs only if the user names it too."""

import shlex
from collections.abc import Collection

from a3c.config.common import CommonSettings

CODE_FLAGS = {"env": "--env", "model": "--model", "wrappers": "--wrapper"}


def unconfirmed_code(
    config: CommonSettings,
    own: Collection[str] = (),
    among: Collection[str] = CODE_FLAGS,
    trusted: Collection[str] = (),
) -> str:
    """The flags that are still needed. `own` names the settings that the user gave, `trusted` is --trust."""
    named = {
        "env": [config.env] if ":" in config.env else [],
        "model": [config.model] if config.model else [],
        "wrappers": list(config.wrappers),
    }
    unasked = [name for name in among if name in named and name not in own]
    pairs = [(CODE_FLAGS[name], text) for name in unasked for text in named[name]]
    if config.program and "env" in among and "program" not in own:
        pairs.insert(0, ("--program", config.program))
    if "env" in among:  # whoever builds the env also runs these
        if config.teacher and "teacher" not in own:
            pairs.append(("--teacher", config.teacher))
        pairs += [("--trust", text) for text in _code_of_variants(config) if text not in trusted]
    if "opponent" in among and "opponent" not in own and ":" in (config.opponent or ""):
        pairs.append(("--opponent", str(config.opponent)))
    return shlex.join(word for pair in pairs for word in pair)


def _code_of_variants(config: CommonSettings) -> list[str]:
    """Less the run's own env or program, which has a flag already."""
    named = []
    for table in (*config.stages, *config.tasks):
        if table.program and table.program != config.program:
            named.append(table.program)
        if ":" in table.env and table.env != config.env:
            named.append(table.env)
    return list(dict.fromkeys(named))
