"""Hypothesis strategies for JSON as people write it by hand."""

import json

from hypothesis import strategies as st

TEXT = st.text(alphabet='ab "\\/*,:[]{}\n$é\u2028😀-', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
_GAPS = ["", "", " ", "\n  ", "\r\n\t", ' // a lone " quote\n', "/* it's, ] */", "/**/ ", "//\r\n"]


def spelled(value):
    return st.randoms(use_true_random=True).map(lambda random: _spell(value, random))


def _spell(value, random):
    def padded(text):
        return random.choice(_GAPS) + text + random.choice(_GAPS)

    if isinstance(value, dict):
        brackets = "{}"
        items = [f"{padded(json.dumps(key))}:{_spell(item, random)}" for key, item in value.items()]
    elif isinstance(value, list):
        brackets, items = "[]", [_spell(item, random) for item in value]
    else:
        return padded(json.dumps(value, ensure_ascii=random.random() < 0.5))
    trailing = random.choice(["", ","]) if items else ""
    return padded(brackets[0] + ",".join(items) + trailing + random.choice(_GAPS) + brackets[1])
