"""Inputs shared by the tests of every Markdown renderer."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

CASES = json.loads(Path(__file__).with_name("markdown_cases.json").read_text(encoding="utf-8"))
parametrize_cases = pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])

deterministic_settings = settings(
    derandomize=True, database=None, deadline=None, max_examples=80, suppress_health_check=list(HealthCheck)
)

MARKUP = [
    *("\n", "\n", "\n\n", "\r\n", " ", "  ", "    ", "\t", "- ", "1. ", "> ", "# ", "---", "|", "\n-|-\n"),
    *("*", "**", "_", "__", "~~", "`", "``", "```", "~~~", "\\", "[", "![", "]", "](", "(", ")", '"'),
    *(
        "<",
        ">",
        "<script>",
        "<img src=x>",
        "&amp;",
        "&#2;",
        "https://a.example/",
        "javascript:",
        "\x02",
        "😀",
    ),
]
random_markdown = st.lists(st.sampled_from([*MARKUP, *["word", "文字"] * 6]), max_size=40).map("".join)

# Plain text that resembles Markdown. Every renderer must show it verbatim.
LITERAL_TEXTS = [
    r"D:\shop\.cache\_old and \(S = \{1, 2\}\)",
    r"D:\_old, .\_build, ..\__pycache__ and %TEMP%\_x",
    r"\\server\share\$admin\#1",
    r"C:\Program Files (x86)\_tools\-v",
    r"src\**\*.py and C:\logs\*.txt",
    r"放在D:\文档\_旧版，然后运行",
    "C:\\dir\\\nmake \\\nall",
    r"\(a*b + c_{1}^{*} \\ d_{2}^{*}\)",
    r"\[ x = \left\{ a \, b \right\} \] and \[x^2\]",
    r"$\|x\|_{2} * \|y\|_{2}$ and $$a \\ \#b$$",
    "\\[\na &= b \\\\\n+ c \\\\\n- d\n\\]",
    "$$\nx\n- y\n$$",
    r"^\d+\.\d+\?$ and {\"a\": 1}",
    "__init__.py, __FILE__ and pkg/_a_/b",
    "a*b*c, (a+b)*(c+d)*(e) and x**2 + y**2",
    "f(*args, **kwargs) and g(*a), count(*), sum(*)",
    "*.py and test_*.js, tests/*, src/*",
    "x /* c */ y /* d */",
    "a[0](x) and Map[K, V](items)",
    "&notify; &#2; a&b;",
]
