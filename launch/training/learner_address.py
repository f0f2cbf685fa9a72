"""What `--connect` names: addresses and a token, or a run directory that holds both."""

import contextlib
import os
from pathlib import Path

from a3c.config import parsers
from a3c.errors import UsageError
from a3c.launch.runs.run_directory import RunDirectory
from a3c.transport.tokens import VARIABLE, Token
from a3c.workers.transport.connection import ConnectionLost


class RunOver(Exception):
    """The run has finished, so this host has nothing more to wait for."""


class LearnerAddress:
    """Where the learner may be and how to get in: fixed, or read from a run directory at each attempt."""

    def __init__(self, connect: str, token_file: Path | None) -> None:
        self._directory: RunDirectory | None = None
        text = os.environ.pop(VARIABLE, "")  # simulators have no need of it
        if "/" in connect.replace("tcp://", "") or ":" not in connect or Path(connect).is_dir():
            if not ("/" in connect or Path(connect).is_dir()):
                raise UsageError(f"--connect {connect}: give HOST:PORT, or the path of a run directory")
            self._directory = RunDirectory(connect)
            return
        try:
            self._addresses = [
                parsers.address(each).replace("*:", "localhost:")
                for each in connect.replace(",", " ").split()
            ]
            text = token_file.expanduser().read_text("utf-8-sig", "replace") if token_file else text
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read the address or the token: {error}") from error
        if not text.strip():
            raise UsageError(
                f"no token: give --token-file FILE or set {VARIABLE}; it is in the run directory"
            )
        self._token = Token.parse(text)

    def locate(self) -> tuple[list[str], Token]:
        if not (directory := self._directory):
            return self._addresses, self._token
        with contextlib.suppress(UsageError):
            if directory.read_status()["state"] == "finished" and not directory.is_live:
                raise RunOver
        try:
            if addresses := directory.read_addresses():
                return addresses, Token.parse(directory.token.read_text())
        except PermissionError as error:
            raise UsageError(f"cannot read the token: {error}") from error
        except (OSError, ValueError) as error:  # the learner writes it anew when it starts
            raise ConnectionLost(f"{directory.token} is missing or damaged") from error
        raise ConnectionLost(f"no learner has listened from {directory.path} yet")
