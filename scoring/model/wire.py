"""A publication as it passes from the scorer to the scheduler.

It is one line of JSON, in which each array is only described, and then the arrays' raw bytes.
"""

import dataclasses
import io
from collections.abc import Collection
from typing import Any, get_type_hints

import numpy as np
import orjson

from kube.objects import Json
from scoring.model.publication import Publication
from scoring.model.versions import Versioned

CONTENT_TYPE = "application/vnd.berth.publication"

_PART_TYPES = get_type_hints(Publication)


def versions_of(publication: Publication | None) -> list[str]:
    return [part.version for part in publication or () if isinstance(part, Versioned)]


def encode(publication: Publication, known: Collection[str]) -> bytes:
    """The parts whose versions the reader knows are left out."""
    parts = {
        name: {each.name: getattr(part, each.name) for each in dataclasses.fields(part)}
        for name, part in publication._asdict().items()
        if not (isinstance(part, Versioned) and part.version in known)
    }
    contents: list[bytes] = []

    def describe(array: Any) -> Json:
        contents.append(array.tobytes())
        return {"dtype": array.dtype.str, "shape": array.shape}

    description = orjson.dumps(parts, default=describe)
    return b"".join([description, b"\n", *contents])


def decode(data: bytes, last: Publication | None) -> Publication:
    """`last` supplies the parts that were left out."""
    stream = io.BytesIO(data)
    parts = last._asdict() if last else {}
    for name, fields in orjson.loads(stream.readline()).items():
        for field, value in fields.items():
            if _describes_an_array(value):
                fields[field] = np.empty(**value)
                stream.readinto(fields[field])
        parts[name] = _PART_TYPES[name](**fields)
    return Publication(**parts)


def _describes_an_array(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("shape"), list)
