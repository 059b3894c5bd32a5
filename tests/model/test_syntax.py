"""Parsing source from several threads at once."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

from gpmr.model.support import syntax


def test_threads_may_parse_at_once():
    def let_another_thread_run(phase, details):
        time.sleep(0.001)

    def parse(depth):
        return parse(depth - 1) if depth else len(syntax.parse("x = [f(1)]\n" * 500).body)

    gc.callbacks.append(let_another_thread_run)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(parse, range(8))) == [500] * 8
    finally:
        gc.callbacks.remove(let_another_thread_run)
