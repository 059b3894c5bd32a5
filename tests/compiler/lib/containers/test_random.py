"""`random.Random(seed)` gives CPython's numbers."""

import random

from tests.helpers.exact import stays_compiled

# Text is hashed with SHA-512, whose padding changes at 112 bytes; the longest outgrows the state.
SEEDS = [0, -5, 2**32, 2**63 - 1, "", "héllo", "x" * 111, "y" * 112, "z" * 3000, b"\0\0a"]


def drawn(seed):
    generator, items = random.Random(seed), list(range(30))
    generator.shuffle(items)
    numbers = (
        sum(generator.random() for _ in range(400)),
        generator.uniform(1, 5),
        generator.randint(1, 2**61 - 1),
        generator.randrange(9, -20, -3),
        [generator.getrandbits(bits) >> 1 for bits in (0, 7, 32, 33, 64)],
    )
    sizes = (21, 5), (22, 5), (85, 21), (86, 21), (10**12, 3), (3, 4)
    samples = []
    for size, k in sizes:
        try:
            samples.append(generator.sample(range(size), k))
        except ValueError:
            samples.append([])
    generator.seed(2**100 + items[0])
    chosen = generator.choice("héllo"), generator.choices(items, k=3)
    return items, numbers, samples, chosen, generator.choices(items, items, k=4)


def test_a_seeded_generator(compiled):
    stays_compiled(compiled, drawn, SEEDS)
