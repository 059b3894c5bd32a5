"""Random patterns against CPython. Outside a job, and not optimised, many can be built at once."""

import ctypes
import re
import subprocess
from contextlib import suppress

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gpmr.builds import headers, toolchains
from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.lib.re import matcher

DRIVER = """
#undef FN
#define FN inline
#include "str/regex.h"
namespace gpmr {
template <int Groups>
int marks(Outcome (*find)(ThreadState&, Search&, Match<Groups>&), Text text, int most, int* out) {
  u64 scratch[4096];
  Launch launch{};
  ThreadState thread(launch, scratch, 4096);
  Search search = search_in(text, 0, LARGEST);
  int count = 0;
  for (Match<Groups> match{text}; most-- && find(thread, search, match) == FOUND;) {
    search.pass(match);
    for (int i = 0; i < 2 * Groups + 2; ++i) out[count++] = match.position(i);
  }
  return count;
}
"""
ENTRY = """extern "C" int case{number}(const u8* data, int size, bool narrow, int* out) {{
  return marks({name}, {{data, size, narrow}}, {most}, out);
}}"""

ATOMS = st.sampled_from(
    [
        *"aaabbks é𐐀.",
        *r"\w \W \d \s \S [ab] [a-zé] [^aж] [^\W\d] ^ $ \b \B \A \Z".split(),
        *r"(?<=a) (?<!\w.) \1 (?(1)a|b) (?:)".split(),
    ]
)
REPEATS = st.sampled_from("* + ? * + *? +? ?? *+ ++ {2} {1,2} {2,} {0,2}?".split())
OPENINGS = st.sampled_from(["", "", "", "?>", "?=", "?!", "?i:", "?s:"])
PARTS = st.recursive(
    ATOMS | st.builds("(?:{}){}".format, ATOMS, REPEATS),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("(?:{}|{}){}".format, inner, inner, REPEATS | st.just("")),
        st.builds("({}{}){}".format, OPENINGS, inner, REPEATS | st.just("")),
    ),
    max_leaves=4,
)
CASES = st.tuples(
    st.builds(str.format, st.sampled_from(["({}){}", "{}{}", "({})?{}", "{}|{}"]), PARTS, PARTS),
    st.sampled_from([0, 0, re.IGNORECASE, re.MULTILINE, re.ASCII | re.IGNORECASE]),
    st.sampled_from([str, str, str, str.encode]),
    st.sampled_from(["finditer", "fullmatch", "search", "match"]),
)
TEXTS = st.text("ab", max_size=7) | st.text("aabkK\u212asſ_1٣ \néÉж€𐐀𐐨", max_size=7)


def build(cases, folder, compiler, span):
    definitions, entries, built = {}, [], []
    for source, flags, convert, method in cases:
        with suppress(re.error, Unsupported):
            pattern = re.compile(convert(source), flags)
            name, own = matcher.generate(pattern, method)
            most = -1 if method == "finditer" else 1
            entries.append(ENTRY.format(number=len(built), name=name, most=most))
            definitions |= own
            built.append((pattern, convert, method))
    text = headers.assemble("\n".join([DRIVER, *definitions.values(), *entries, "}"]), "cpu")
    command = [*compiler, "-std=c++17", "-w", "-shared", "-fPIC", span, "-x", "c++", "-"]
    subprocess.run([*command, "-o", folder / "cases.so"], input=text.encode(), check=True)
    library = ctypes.CDLL(folder / "cases.so")
    return [(getattr(library, f"case{number}"), *case) for number, case in enumerate(built)]


@pytest.mark.large
@pytest.mark.parametrize("span", ["-O0", "-U__SSE2__"], ids=["as on a CPU", "as on a GPU"])
@settings(max_examples=settings().max_examples // 6, phases=[Phase.generate])
@given(st.lists(CASES, min_size=50, max_size=50), st.lists(TEXTS, min_size=60, max_size=60))
def test_random_patterns(tmp_path_factory, span, cases, texts):
    folder, out = tmp_path_factory.mktemp("matchers"), (ctypes.c_int * 9999)()
    for function, pattern, convert, method in build(cases, folder, toolchains.cpu_compiler(), span):
        for text in map(convert, texts):
            data = text if isinstance(text, bytes) else text.encode()
            count = function(data + b"a" * 32, len(data), len(data) == len(text), out)
            found = getattr(pattern, method)(text)
            matches = found if method == "finditer" else filter(None, [found])
            expected = [mark for m in matches for span in m.regs for mark in span]
            assert out[:count] == expected, (pattern, method, text)
