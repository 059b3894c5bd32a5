"""Random mappers inside the subset, whose variables change type and whose records often fail."""

import random

NUMBERS, TEXTS, ANYTHING = ["a", "b", "x"], ["s", "t"], ["u", "v"]

_FORMS = {
    "N": [
        *("(N + N)", "(N - N)", "(N * N)", "(N / N)", "(N // N)", "(N % N)", "(-N)", "abs(N)"),
        *("min(N, N)", "max(N, N, N)", "round(N, 1)", "int(N)", "float(N)", "len(T)", "T.find(T)"),
        *("(N if C else N)", "(N and N)", "(N or N)", "sum(steps(I))", "sum((N, N))", "C", "I"),
        *("max(steps(I), default=N)", "twice(lambda y: y + N, N)", "(N, N, N)[I % 3]", "(x := N)"),
    ],
    "I": ["(int(N) % 7 - 2)", "len(T)", "(I + 1)", "len(T.split())"],
    "T": [
        *(
            "T.strip()",
            "T.lower()",
            "T.upper()",
            "T[I:]",
            "T[:I]",
            "T[::-1]",
            "T.partition(s)[2]",
        ),
        *("T.split(',')[-1]", "(T if C else T)", "(T or T)", "max(T, T)", "T.rsplit(None, 1)[0]"),
    ],
    "C": [
        *("(N < N)", "(N == N)", "(N <= N < N)", "(T < T)", "(T in T)", "(not A)", "(C and C)"),
        *("(C or C)", "(u is None)", "(A == A)", "T.isalpha()", "(N in (N, N))", "T.startswith(T)"),
    ],
    "A": ["N", "T", "None", "(N, T)", "(A if C else A)", "(A or A)"],
}
_LEAVES = {
    "N": [*NUMBERS, *NUMBERS, "1", "2", "-3", "0.5", "True"],
    "I": ["0", "1", "3", "-2"],
    "T": [*TEXTS, *TEXTS, "'é'", "' a,b'"],
    "C": ["(a > 0)", "bool(s)"],
    "A": [*ANYTHING, "a", "s"],
}
_SIMPLE = [
    *("a = N", "b += N", "x = N", "s = T", "t = T", "u = A", "v = A", "a, b = b, N", "u, v = v, u"),
    *("s, _, t = T.partition(',')", "yield (row, T), N", "yield (row, N), 1", "yield (row, u), 1"),
    "gpmr.counter('n', I)",
]
_LOOPS = [
    *("for a in range(I):", "for t in T.split():", "for b, s in enumerate(T):"),
    *("for x in steps(I):", "for a, t in zip(steps(I), T):", "for u in (A, A):"),
]
_PRELUDE = """
import gpmr

def steps(n):
    while n > 0:
        yield n if n % 3 else n / 2
        n -= 2
    yield 0

def twice(f, y):
    return f(f(y))

def mapper(record):
    row, a, b, s, t = record
    x, u, v = 0, None, a
"""


def program(seed):
    rng = random.Random(seed)

    def fill(form, depth):
        pieces = []
        for index, letter in enumerate(form):
            around = form[max(0, index - 1) : index] + form[index + 1 : index + 2]
            if letter not in _FORMS or any(map(str.isalpha, around)):
                pieces.append(letter)
            elif depth == 0 or rng.random() < 0.3:
                pieces.append(rng.choice(_LEAVES[letter]))
            else:
                pieces.append(fill(rng.choice(_FORMS[letter]), depth - 1))
        return "".join(pieces)

    def block(level, in_loop):
        for _ in range(rng.randint(1, 3) + 2 * (level == 1)):
            indent, roll = "    " * level, rng.random()
            if roll < 0.6 or level > 2:
                yield indent + fill(rng.choice(_SIMPLE), 2)
            elif roll < 0.7:
                leave = rng.choice(["break", "continue", "return"]) if in_loop else "return"
                yield f"{indent}if {fill('C', 2)}: {leave}"
            else:
                loops = roll > 0.82
                yield indent + fill(rng.choice(_LOOPS) if loops else "if C:", 2)
                yield from block(level + 1, in_loop or loops)
                if rng.random() < 0.4:
                    yield indent + "else:"
                    yield from block(level + 1, in_loop)

    ending = ["    yield (row, s, t), a + b + x", "    yield (row, v), 1", ""]
    return _PRELUDE + "\n".join([*block(1, False), *ending])


def records(seed):
    rng = random.Random(seed)
    numbers, texts = [-7, -1, 0, 1, 2, 5, 2**62], ["", "a b", "Éa, д  b,", "x,y", " Zß "]
    return [(row, *rng.choices(numbers, k=2), *rng.choices(texts, k=2)) for row in range(60)]
