"""The keys of a run's encrypted links. A token lets its holder join the run, but not pose as its learner."""

import base64
import hashlib
from dataclasses import dataclass, field

import zmq
from zmq.utils import z85

from a3c.errors import UsageError

PREFIX = "a3c1_"
VARIABLE = "A3C_TOKEN"
KEY_BYTES = 32


@dataclass(frozen=True)
class Token:
    """Raw CURVE keys: the learner's public one, and the secret one that all of the run's hosts use."""

    learner_public: bytes
    host_secret: bytes = field(repr=False)

    @classmethod
    def of(cls, learner_secret: bytes) -> "Token":
        return cls(public_key(learner_secret), hashlib.sha256(b"a3c host key" + learner_secret).digest())

    @classmethod
    def parse(cls, text: str) -> "Token":
        try:
            keys = base64.urlsafe_b64decode(text.strip().removeprefix(PREFIX) + "==")
        except ValueError:
            keys = b""
        if not text.strip().startswith(PREFIX) or len(keys) != 2 * KEY_BYTES:
            raise UsageError("the token is wrong: it is not the text of a run's token file")
        return cls(keys[:KEY_BYTES], keys[KEY_BYTES:])

    def text(self) -> str:
        return PREFIX + base64.urlsafe_b64encode(self.learner_public + self.host_secret).decode().rstrip("=")


def public_key(secret: bytes) -> bytes:
    return bytes(z85.decode(zmq.curve_public(z85.encode(secret))))
