"""The messages that a machine and the portal exchange when the machine joins as a host."""

import hashlib
import hmac
from typing import Self

from pydantic import BaseModel, Field


class JoinRequest(BaseModel):
    """A machine's request to become a host."""

    version: int
    address: str = Field(pattern=r"^[A-Za-z0-9.:-]{1,200}$")
    port: int = Field(ge=1, le=65535)
    certificate: str = Field(max_length=8000)


class JoinResponse(BaseModel):
    name: str
    address: str
    secret_digest: str


class Signed(BaseModel):
    """A message that is signed with the join token."""

    token_digest: str = Field(pattern=r"^[0-9a-f]{64}$")
    document: str = Field(max_length=16000)
    proof: str = Field(pattern=r"^[0-9a-f]{64}$")

    @classmethod
    def of(cls, message: BaseModel, token: str) -> Self:
        document = message.model_dump_json()
        return cls(token_digest=cls.digest_of(token), document=document, proof=_proof(token, document))

    @staticmethod
    def digest_of(token: str) -> str:
        return hashlib.sha256(token.strip().encode()).hexdigest()

    def open(self, token: str) -> str:
        if not hmac.compare_digest(self.proof, _proof(token, self.document)):
            raise ValueError("the answer was not made with the token")
        return self.document


def _proof(token: str, document: str) -> str:
    return hmac.new(token.strip().encode(), document.encode(), "sha256").hexdigest()
