"""Reading a config file into a pydantic model, reporting all of its mistakes at once."""

import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pydantic
from pydantic.alias_generators import to_camel

from runtime.errors import InputError, format_path, nearest, quote
from runtime.yaml_reader import parse_documents

Location = Sequence[str | int]


class Section(pydantic.BaseModel):
    """A mapping with camelCase keys, and no others."""

    model_config = pydantic.ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, strict=True, allow_inf_nan=False
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """A key with nothing after it counts as left out, as it does in Kubernetes."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


Model = TypeVar("Model", bound=Section)

_EXPECTED = {
    "string_type": "text; put it in quotes",
    "float_type": "a number; write one without a unit",
    "finite_number": "a finite number; write one",
    "int_type": "a whole number; write one",
    "bool_type": "true or false; write one of them without quotes",
    "dict_type": "a mapping; write key: value lines under it",
    "model_type": "a mapping; write key: value lines under it",
    "list_type": "a list; start each entry with a dash",
}


@dataclass
class ConfigFile:
    name: str
    data: dict[str, Any]
    mistakes: list[str] = field(default_factory=list)
    root: Location = ()
    """Where in the file `data` is."""

    @classmethod
    def parse(cls, text: str, name: str) -> "ConfigFile":
        documents = [each for each in parse_documents(text, name) if each.value is not None]
        if not documents:
            return cls(name, {})
        if len(documents) > 1:
            raise InputError(f"{name}:{documents[1].line}: a second document. Keep only one.")
        document = documents[0]
        if not isinstance(document.value, dict):
            raise InputError(f"{name}: found {quote(document.value)}. Write key: value lines.")
        file = cls(name, document.value)
        for path in document.duplicate_keys:
            file.note(path, "this key is given twice; keep one")
        return file

    def note(self, path: Location, problem: str) -> None:
        self.mistakes.append(f"{format_path([*self.root, *path]) or 'top level'}: {problem}")

    def check(self, model: type[Model], data: Any, at: Location = ()) -> Model | None:
        """Validate `data`, found at `at`, and note its mistakes."""
        try:
            return model.model_validate(data)
        except pydantic.ValidationError as invalid:
            for error in invalid.errors():
                path = [step for step in error["loc"] if step != "[key]"]
                self.note([*at, *path], _explain(error, model))
            return None

    def read(self, model: type[Model], data: Any, at: Location = ()) -> Model:
        """The same, but raise for its mistakes and those noted so far."""
        result = self.check(model, data, at)
        if result is None or self.mistakes:
            raise self.failure()
        return result

    def failure(self) -> InputError:
        count = len(self.mistakes)
        noun = "mistakes" if count > 1 else "mistake"
        return InputError(f"{self.name} has {count} {noun}:", *self.mistakes)


def _explain(error: Mapping[str, Any], model: type[Section]) -> str:
    kind = error["type"]
    if kind == "extra_forbidden":
        known = _keys_at(model, error["loc"][:-1])
        near = nearest(str(error["loc"][-1]), known)
        remedy = f"did you mean {near}?" if near else f"remove it, or use {', '.join(known)}"
        return f"unknown key; {remedy}"
    if kind == "missing":
        return "missing; add it"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind in _EXPECTED:
        return f"{quote(error['input'])} is not {_EXPECTED[kind]}"
    wanted = error["msg"].partition(" should ")[2] or error["msg"]
    return f"{quote(error['input'])} is not allowed; it must {wanted}"


def _keys_at(annotation: Any, path: Location) -> list[str]:
    """The keys of the section at `path`, found by walking the model's types."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        types = {each.alias or "": each.annotation for each in annotation.model_fields.values()}
        return _keys_at(types.get(str(path[0])), path[1:]) if path else list(types)
    inner_path = path[1:] if typing.get_origin(annotation) in (dict, list) else path
    return [key for inner in typing.get_args(annotation) for key in _keys_at(inner, inner_path)]
