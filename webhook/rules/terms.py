"""A node selector term, as it is written and as it is parsed."""

from typing import NamedTuple

from kube.objects import Json, dig
from kube.selectors import REQUIRED, NodeTerm, Requirement, Requirements

TERM_PARTS = ("matchExpressions", "matchFields")


class Term(NamedTuple):
    """A term is parsed once, however often it is read or multiplied."""

    json: Json
    parsed: NodeTerm
    labels: frozenset[Requirement]
    fields: frozenset[Requirement]

    @classmethod
    def parse(cls, term: Json) -> "Term":
        return cls._of(term, NodeTerm.parse(term))

    @classmethod
    def _of(cls, term: Json, parsed: NodeTerm) -> "Term":
        return cls(term, parsed, frozenset(parsed.labels), frozenset(parsed.fields))

    def implies(self, other: "Term") -> bool:
        return self.labels >= other.labels and self.fields >= other.fields

    def with_(self, other: "Term") -> "Term":
        """Its own requirements, and then those of the other that it lacks."""
        combined = dict(self.json)
        labels = _add(combined, "matchExpressions", other, other.parsed.labels, self.labels)
        fields = _add(combined, "matchFields", other, other.parsed.fields, self.fields)
        parsed = NodeTerm(self.parsed.labels + labels, self.parsed.fields + fields)
        return Term._of(combined, parsed)


def own_terms(spec: Json) -> list[Term] | None:
    """The pod's ORed terms. None means no constraint."""
    selector = dig(spec, "affinity", "nodeAffinity", REQUIRED)
    if selector is None:
        return None
    return [Term.parse(each) for each in selector.get("nodeSelectorTerms") or ()]


def _add(
    term: Json, part: str, other: Term, asked: Requirements, present: frozenset[Requirement]
) -> Requirements:
    """Append to one part of `term` what is asked and not present, and return that."""
    if not asked:
        return ()
    added: dict[Requirement, Json] = {}
    for requirement, written in zip(asked, other.json[part], strict=True):
        if requirement not in present:
            added.setdefault(requirement, written)
    if added:
        term[part] = [*(term.get(part) or ()), *added.values()]
    return tuple(added)
