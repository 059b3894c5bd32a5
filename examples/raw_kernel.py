"""The raw level: a kernel of one's own adds up squares, with a reduction across each block.

It needs a GPU.
"""

import cupy
import numpy as np

import gpmr

THREADS, BLOCKS = 256, 512

SQUARES = cupy.RawKernel(
    f"""
    extern "C" __global__ void squares(const float* numbers, long long count, double* total) {{
      __shared__ double sums[{THREADS}];
      double own = 0;
      for (long long i = blockIdx.x * {THREADS} + threadIdx.x; i < count; i += {THREADS * BLOCKS})
        own += (double)numbers[i] * numbers[i];
      sums[threadIdx.x] = own;
      for (int half = {THREADS // 2}; half > 0; half /= 2) {{
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
      }}
      if (threadIdx.x == 0) atomicAdd(total, sums[0]);
    }}
    """,
    "squares",
)


def no_squares_yet():
    """Return the first state: one pair without a key, which stays on the GPU between chunks."""
    return None, cupy.zeros(1)


def add_squares(chunk, state):
    SQUARES((BLOCKS,), (THREADS,), (chunk, np.int64(len(chunk)), state[1]))


def sum_of_squares(numbers: np.ndarray) -> gpmr.Pairs:
    return gpmr.from_array(numbers).map_chunks(add_squares, state=no_squares_yet).reduce(gpmr.Sum())


if __name__ == "__main__":
    with gpmr.Engine("cuda") as engine:
        print(sum_of_squares(np.arange(10**7, dtype=np.float32) % 10).run(engine).to_dict()[None])
