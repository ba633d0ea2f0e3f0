"""Why a graph is odd, in a form that can be joined with another such account and turned into an `Explanation`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amiss.detector import Explanation, Parts


class Phrase(NamedTuple):
    """One clause of a reason."""

    text: str
    nodes: list[int]  # that it names or counts


class Part(NamedTuple):
    """What a share of the blame goes to: a node, an edge, or the graph's size."""

    name: str
    value: object
    expected: object
    share: float


class Account(NamedTuple):
    """Why one graph is odd. The first part is the cause, and the parts' shares add up to 1."""

    phrases: list[Phrase]
    parts: list[Part]

    def joined(self, other: "Account") -> "Account":
        """This account and then the other. They get half the blame each, or the other less, so that the cause stays."""
        share = min(0.5, self.parts[0].share / (self.parts[0].share + other.parts[0].share))
        cause, *rest = (part._replace(share=part.share * (1 - share)) for part in self.parts)
        rest += [part._replace(share=part.share * share) for part in other.parts]
        rest.sort(key=lambda part: -part.share)
        return Account(self.phrases + other.phrases, [cause, *rest])

    def adding(self, phrases: list[Phrase]) -> "Account":
        """With more words at the end, and the same blame."""
        return self._replace(phrases=self.phrases + phrases)

    def named_nodes(self) -> list[int]:
        """The nodes that the reason names, each once."""
        return list(dict.fromkeys(node for phrase in self.phrases for node in phrase.nodes))


def explanation_of(accounts: Sequence[Account]) -> Explanation:
    """Gather the accounts of some graphs into the arrays that the core takes."""
    causes = [account.parts[0].name for account in accounts]
    reasons = ["; ".join(phrase.text for phrase in account.phrases) for account in accounts]
    named = [account.named_nodes() for account in accounts]
    parts = [part for account in accounts for part in account.parts]
    blamed = Parts(
        item=np.repeat(np.arange(len(accounts)), [len(account.parts) for account in accounts]),
        part=[part.name for part in parts],
        value=[part.value for part in parts],
        expected=[part.expected for part in parts],
        share=np.array([part.share for part in parts]),
    )
    return Explanation(causes, reasons, blamed, named=named)
