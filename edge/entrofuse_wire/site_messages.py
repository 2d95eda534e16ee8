"""What `doctor` and `revoke` exchange with a gateway."""

from typing import Annotated

from msgspec import Meta

from entrofuse_wire.messages import Seconds, Text, Versioned

CHECK = "check"
FORGET = "forget"
REVOKED_FILE = "revoked.json"  # a `Forget` beside a gateway's certificate, which is there whenever the gateway starts


class Check(Versioned):
    token: Annotated[str, Meta(max_length=64)]


class Checked(Versioned):
    token: Text
    senders: int  # how many names this token has come under
    now: Seconds
    window: float


class Forget(Versioned):
    nodes: list[Text]


class Forgot(Versioned):
    nodes: list[Text]  # those that the gateway knew
