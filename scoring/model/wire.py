"""The board in transit from scorer to scheduler: a line of JSON, then the arrays' raw bytes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

CONTENT_TYPE = "application/vnd.berth.board"

Parts = Mapping[str, Mapping[str, Any]]


def encode(parts: Parts) -> bytes:
    plain: dict[str, dict[str, Any]] = {part: {} for part in parts}
    arrays, blobs = [], []
    for part, fields in parts.items():
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                arrays.append((part, name, value.dtype.str, value.shape))
                blobs.append(value.tobytes())
            else:
                plain[part][name] = value
    return b"".join([orjson.dumps([plain, arrays]), b"\n", *blobs])


def decode(data: bytes) -> Parts:
    offset = data.index(b"\n") + 1
    header = orjson.loads(data[:offset])
    parts: dict[str, dict[str, Any]] = header[0]
    for part, name, dtype, shape in header[1]:
        array = np.frombuffer(data, dtype, math.prod(shape), offset)
        parts[part][name] = array.reshape(shape).copy()
        offset += array.nbytes
    return parts
