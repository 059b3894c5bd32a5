"""The normal forms and properties of `unicodedata`, against CPython's."""

import sys
import unicodedata
from unicodedata import category, combining

import pytest

from tests.helpers.exact import agree, stays_compiled

FORMS = "NFC", "NFD", "NFKC", "NFKD"
TEXTS = [
    *("", "plain", "naïve café", "Ёлка и йод", "日本語，ｶﾞｷﾞ。", "ﬁ…\xa0²½™", "ﷺ" * 5, "🙂 𝐀"),
    *("e\u0301", "\u0301e", "\u0301\u0316", "a\u0316\u0301", "a\u0301\u0316", "é\u0323", "<\u0338"),
    *("a\u0305\u0301", "a\u0301\u0301", "\u1e9b\u0323", "\u212b\u2126", "\u0344", "a\u0f73\u0f71"),
    *("\u0958", "क\u093c", "न\u093c", "\u0bc6\u0bbe", "\u0bc6\u0301\u0bbe", "ש\u05c1\u05b8"),
    *("한국어", "\u1112\u1161\u11ab", "가\u11a8", "각\u11a8", "가\u11a7", "\u1113\u1161", "ㄱㅏ"),
    "\U00011099\U000110ba \U0001611e\U00016123 \U00016d63\U00016d68",
    *("x" * size + "e\u0301" + "y" * size for size in range(6, 18)),
    "z" + "\u0301\u0316\u0327\u0300" * 500,
    "long é, e\u0301 and Ａ. " * 2000,
]


def in_a_form(call):
    form, text = call
    return unicodedata.normalize(form, text), unicodedata.is_normalized(form, text)


def properties(text):
    try:
        return category(text), combining(text)
    except TypeError:
        return "".join([f"{category(c)}{combining(c)}" for c in text]), -1


def test_normal_forms(compiled):
    stays_compiled(compiled, in_a_form, [(form, text) for form in FORMS for text in TEXTS])


def test_an_unknown_form_is_left_to_cpython(compiled):
    calls = [(form, text) for form in ("NFC", "nfc", "", "NFKX", "NFC\0") for text in ("", "a")]
    assert agree(compiled, in_a_form, calls).interpreted == 8


def test_category_and_combining(compiled):
    characters = "aZ5 \n_$é\u0301\u0345中\u0378\ue000🙂\U0010ffff"
    stays_compiled(compiled, properties, [*characters, characters, ""])


@pytest.mark.large
def test_every_character(compiled):
    characters = "".join(chr(n) for n in range(sys.maxunicode + 1) if n >> 11 != 0xD800 >> 11)
    texts = [characters[start : start + 512] for start in range(0, len(characters), 512)]
    stays_compiled(compiled, properties, texts)
    texts += {unicodedata.normalize("NFD", text) for text in texts}.difference(texts)
    stays_compiled(compiled, in_a_form, [(form, text) for form in FORMS for text in texts])
