import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from berth.manifests.editor import edited_text, to_yaml
from berth.sandbox.tools import tool
from runtime.configfile import ConfigFile
from runtime.errors import InputError
from runtime.yaml_reader import parse_documents

SCALAR_LINES = """
    0644 0o644 0x1F 0b11 089 -010 1_000 +5 1e3 1.0 .5 1. 1:30 2024-01-02 2024-01-02T03:04:05Z
    yes No ON off y N true tRUE ~ null Null 1e 0x _1 1.2.3 = 1e400 '5' "on"
"""
SCALARS = SCALAR_LINES.split()
TRICKY = "\n".join(
    [
        "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\nscalars:",
        *(f"- {text}" for text in SCALARS),
        "tagged: [!!str 5, !!int '5', !!binary aGk=]",
        "keys: {1: a, on: b, 0x10: c}",
        "base: &base {a: 1, b: 1}\nother: &other {b: 2, c: 2}",
        "merged: {a: 0, <<: [*base, *other], c: 3}",
        "folded: >-\n  one\n  two\n",
    ]
)


def read(text):
    [document] = parse_documents(text, "f.yaml")
    return document


def kubectl_reads(text, sandbox):
    command = [tool("kubectl"), "patch", "--local", "-f-", "--type=merge", "-p{}", "-ojson"]
    return json.loads(subprocess.check_output(command, input=text.encode(), env=sandbox.env))


def test_yaml_means_what_it_means_to_kubectl(sandbox):
    assert read(TRICKY).value == kubectl_reads(TRICKY, sandbox)


def test_written_text_stays_text_for_kubectl(sandbox):
    sample = {**read(TRICKY).value, "scalars": [*SCALARS, "<<", "a\nb", " a", "é\x85"]}

    assert kubectl_reads(to_yaml(sample), sandbox) == sample


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: 1\n---\nb: [1\nc: 2\n", "f.yaml:4"),
        ("a:\n\tb: 1\n", "f.yaml:2.*not tabs"),
        ("a:\u00a0x\nb: 1\n", "no-break space"),
        ("a: *missing\n", "no complete &missing"),
        ("a: &a [*a]\n", "no complete &a"),
        ("a: {{ .Values.a }}\n", "template that was not rendered"),
        ("a: \x00\n", "control characters"),
        pytest.param("[" * 100_000, "more than 100 levels|nesting depth", id="deep yaml"),
        pytest.param('{"a":' * 5000 + "1" + "}" * 5000, "more than 100 levels", id="deep json"),
        pytest.param(
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "aliases expand to more than",
            id="alias bomb",
        ),
    ],
)
@pytest.mark.parametrize("parse", [parse_documents, ConfigFile.parse])
def test_unreadable_text_is_refused_with_its_place(parse, text, words):
    with pytest.raises(InputError, match=words):
        parse(text, "f.yaml")


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        (
            "a:   'x'  # why\n\n# end\n",
            {"a": "x", "b": "on"},
            "a:   'x'  # why\nb: \"on\"\n\n# end\n",
        ),
        (
            "a:\n    - é😀 # one\nb: 1",
            {"a": ["é😀", 2], "b": 1},
            "a:\n    - é😀 # one\n    - 2\nb: 1",
        ),
        ("a:\n  b: 1", {"a": {"b": 1, "c": 2}, "d": 3}, "a:\n  b: 1\n  c: 2\nd: 3"),
        ("a: |\n  text\n\n# c\n", {"a": "text\n", "b": 1}, "a: |\n  text\n\nb: 1\n# c\n"),
        ("a: {}  # c\nb:\n", {"a": {"x": 1}, "b": [1]}, "a:  # c\n  x: 1\nb:\n  - 1\n"),
        ("a: {x: [1]}\n", {"a": {"x": [1, 2], "z": "5"}}, 'a: {x: [1, 2], z: "5"}\n'),
        ("a: old # c\n", {"a": "new"}, "a: new # c\n"),
        ("a: &s\n- 1\nb: *s\n", {"a": [1, 2], "b": [1]}, "a: &s\n- 1\n- 2\nb:\n  - 1\n"),
        ("a: &s\n- 1\nb: *s\n", {"a": [1], "b": [1, 2]}, "a: &s\n- 1\nb:\n  - 1\n  - 2\n"),
        (
            "a: &m {x: [1]}\nb:\n  <<: *m\n",
            {"a": {"x": [1]}, "b": {"x": [1, 2]}},
            "a: &m {x: [1]}\nb:\n  <<: *m\n  x:\n  - 1\n  - 2\n",
        ),
    ],
)
def test_an_edit_touches_only_what_changes(before, value, after):
    assert edited_text(read(before), value) == after.removesuffix("\n") + "\n"


texts = st.sampled_from(["a", "on", "5", "", "x: y", "# no", "two\nlines\n", "é"])
values = st.recursive(
    texts | st.integers(0, 9) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=10,
)


def grown(value, data):
    if isinstance(value, dict):
        kept = {key: grown(inner, data) for key, inner in value.items()}
        return {**kept, **data.draw(st.dictionaries(st.just("new"), values))}
    if isinstance(value, list):
        return [grown(inner, data) for inner in value] + data.draw(st.lists(values, max_size=1))
    return data.draw(values) if value is None else value


@given(values, st.booleans(), st.data())
def test_any_addition_can_be_made_in_place(value, flow, data):
    document = read(f"# kept\n{to_yaml({'root': value}, flow=flow)}")
    wanted = grown(document.value, data)

    text = edited_text(document, wanted)

    assert text.startswith("# kept\n")
    assert read(text).value == wanted


def test_an_anchor_may_be_defined_again_and_a_quoted_merge_key_is_text():
    assert read("a: &x 1\nb: &x 2\nc: {'<<': *x}\n").value == {"a": 1, "b": 2, "c": {"<<": 2}}
