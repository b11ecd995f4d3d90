"""Lists and records as Python prints them, which is how pandas writes them into a CSV file."""

import ast
import re
import warnings
from typing import Any

_TOKEN = re.compile(
    r"""\s*+(?:
    (?P<text>'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")
    |(?P<number>[+-]?(?:0|[1-9]\d*+)(?:\.\d*+)?(?:e[+-]?\d+)?)(?![\w.-])
    |(?P<call>(?:array|list|np\.\w+)\()
    |(?P<type>dtype=(?:\w+|'[^']*'))
    |(?P<word>(?:None|nan|True|False|np\.True_|np\.False_)\b)
    |(?P<mark>[][{}(),:])
    )""",
    re.VERBOSE,
)
_WORDS = {"None": None, "nan": None, "True": True, "False": False, "np.True_": True, "np.False_": False}
_CLOSING = {"[": "]", "{": "}", "(": ")"}


def python_literal(text: str) -> Any:
    """Read a printed list or dict, or raise ValueError.

    NumPy prints no commas, so `ast.literal_eval` alone would read `['yes' 'no']` as `['yesno']`.
    """
    opened: list[tuple[str, list[Any]]] = [("", [])]
    text, end = text.rstrip(), 0
    while end < len(text):
        if not (token := _TOKEN.match(text, end)) or (len(opened) == 1 and end):
            raise ValueError("not a Python literal")
        kind, found, end = token.lastgroup, token[token.lastgroup or 0], token.end()
        opening, items = opened[-1]
        if kind == "call" or found in _CLOSING:
            opened.append((found, []))
        elif found in _CLOSING.values():
            if found != _CLOSING.get(opening[-1:]):
                raise ValueError("brackets do not match")
            opened.pop()
            opened[-1][1].append(_closed(opening, items))
        elif kind == "word":
            items.append(_WORDS[found])
        elif kind in ("text", "number"):
            items.append(_scalar(found))
        elif found == ":" and opening != "{":
            raise ValueError("a colon outside a dict")
    [(_, [value])] = opened
    return value


def _scalar(token: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # About an unknown escape, which stays as it is.
            return ast.literal_eval(token)
    except SyntaxError as error:
        raise ValueError("not a Python literal") from error


def _closed(opening: str, items: list[Any]) -> Any:
    if opening == "{":
        return dict(zip(map(str, items[::2]), items[1::2], strict=True))
    if opening in _CLOSING:
        return items
    [wrapped] = items
    return wrapped
