"""Hypothesis strategies for parser input. `FUZZ_EXAMPLES=5000` runs more examples, with a random seed."""

import copy
import os
from functools import reduce
from operator import getitem

from hypothesis import settings
from hypothesis import strategies as st

from tests.support.markdown_samples import deterministic_settings

_EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzz_settings = settings(
    deterministic_settings, max_examples=_EXAMPLE_COUNT or 50, derandomize=not _EXAMPLE_COUNT
)

DEEPLY_NESTED_JSON = "[" * 5_000 + "]" * 5_000
EDGE_CASE_TEXTS = [
    "",
    " ",
    "a\0b",
    "\ud800",
    "\n",
    "😀",
    "%s{}",
    "../..",
    "-1",
    "9" * 30,
    "9" * 5_000,
    "x" * 300,
]
EDGE_CASE_VALUES = [
    *EDGE_CASE_TEXTS,
    None,
    True,
    0,
    -1,
    2**63,
    10**30,
    1.5,
    float("inf"),
    float("nan"),
    [],
    {},
]

json_values = st.recursive(
    st.sampled_from(EDGE_CASE_VALUES),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(EDGE_CASE_TEXTS), inner, max_size=2)
    ),
    max_leaves=3,
)


def build_text_strategy(*tokens):
    """Generate text that concatenates a parser's `tokens`, edge-case texts and arbitrary characters."""
    known_tokens = st.sampled_from(tokens)
    fragments = st.one_of(
        known_tokens, known_tokens.map(str.upper), st.sampled_from(EDGE_CASE_TEXTS), st.characters()
    )
    return st.lists(known_tokens | fragments, max_size=12).map("".join)


@st.composite
def mutate_document(draw, *samples, replacements=json_values):
    """Generate one of the valid JSON `samples`, with up to three values replaced or removed."""
    document = copy.deepcopy(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 3))):
        if not (paths := list(_list_paths(document))):
            break
        *parent_path, key = draw(st.sampled_from(paths))
        parent = reduce(getitem, parent_path, document)
        if draw(st.integers(0, 5)) == 5:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(draw(replacements))
    return document


def _list_paths(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (key,)
        yield from ((key, *path) for path in _list_paths(value[key]))
