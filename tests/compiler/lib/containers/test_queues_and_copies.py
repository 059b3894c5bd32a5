"""`deque`, `heapq`, `tee` and `islice`, against CPython."""

import heapq
import random
from collections import deque
from itertools import islice, tee

from tests.helpers.exact import stays_compiled

DRAW = random.Random(0)
SCRIPTS = [
    (
        DRAW.choice([None, 0, 1, 3, 8, 20]),
        [(DRAW.randrange(12), DRAW.randrange(-9, 9)) for _ in range(DRAW.randrange(60))],
    )
    for _ in range(200)
]
SIZE = 3


def queued(script):
    limit, steps = script
    queue, seen = deque([1, 2], limit), []
    for step, number in steps:
        try:
            if step < 3:
                queue.append(number)
            elif step == 3:
                queue.extendleft(range(number))
            elif step < 6:
                seen.append(queue.pop() if step == 4 else queue.popleft())
            elif step == 6:
                queue.rotate(number)
            elif step == 7:
                queue[number] = queue[-number] + queue.count(number)
            elif step == 8:
                queue.remove(number)
            elif step == 9:
                queue.reverse()
            elif step == 10 and len(queue) < 50:
                queue += queue
        except (IndexError, ValueError):
            seen.append(None)
    for number in queue:
        if number == 8:
            queue.append(0)  # RuntimeError
    return seen, list(reversed(queue.copy())), queue.maxlen


def heaped(script):
    """Equal ints and floats show where each one has moved."""
    heap = [number if step % 2 else float(number) for step, number in script[1]]
    heapq.heapify(heap)
    seen = heap.copy()
    for step, number in script[1]:
        if step < 3:
            heapq.heappush(heap, number)
        elif step < 9:
            seen.append(heapq.heappop(heap))
        else:
            seen.append(heapq.heapreplace(heap, 0.0) if step == 9 else heapq.heappushpop(heap, 0))
    return seen, heap


def test_deques_and_heaps(compiled):
    stays_compiled(compiled, lambda script: (queued(script), heaped(script)), SCRIPTS)


def ngrams(items, n):
    copies = tee(iter(items), n)
    for skipped, copy in enumerate(copies):
        next(islice(copy, skipped, skipped), None)
    return zip(*copies)  # noqa: B905


def windows(call):
    text, start, stop, step = call
    words, growing = text.split(), list(text)
    first, second = tee(growing)
    next(second, None)
    growing.append("!")
    source = iter(range(9))
    return (
        list(ngrams(words, SIZE)),
        list(ngrams(words, len(words) % 3)),
        list(zip(first, second, strict=False)),
        list(zip(*(islice(one, at, None) for at, one in enumerate(tee(words))))),  # noqa: B905
        (list(islice(source, start, stop, step)), list(islice(source, start, stop)), list(source)),
    )


def test_copies_and_slices_of_iterators(compiled):
    texts = ["", "a b", "é b c d e"]
    bounds = [(None, None, 2), (2, 1, None), (1, 4, 2), (0, 20, 1), (-1, 2, 1), (1, 2, 0)]
    stays_compiled(compiled, windows, [(text, *three) for text in texts for three in bounds])
