"""Reading a text file however it was saved."""

import json
import re
from pathlib import Path
from typing import BinaryIO

from runtime.errors import InputError

MAX_FILE_BYTES = 32 * 2**20


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a readable file.") from error


def read_stream(stream: BinaryIO, name: str) -> str:
    """UTF-8 or UTF-16 text, without byte order marks and with Unix line ends."""
    data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{name}: larger than {MAX_FILE_BYTES >> 20} MiB. Split it.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: not UTF-8 text. Save the file as UTF-8.") from error
    # Files joined by `cat` have a mark at the start of each part.
    return re.sub("(?m)^\ufeff+", "", re.sub("\r\n?", "\n", text))
