// The GPU's kernel for map/filter.h. Included after the generated Job.
#pragma once
#include "cuda/feed.h"
#include "map/filter.h"

namespace gpmr {

extern "C" __global__ void __launch_bounds__(THREADS, 2) gpmr_map(const Filter arguments) {
  __shared__ int ends[THREADS];
  __shared__ bool is_last;
  const Launch& launch = arguments.launch;
  u64 stack[SCRATCH_WORDS];
  ThreadState thread(launch, stack, SCRATCH_WORDS);
  int warp = (blockIdx.x * THREADS + threadIdx.x) / 32;
  RecordFeed<true> feed(launch, ends + (threadIdx.x & ~31), warp, gridDim.x * (THREADS / 32));
  int records = 0;
  Record record;
  while (int count = feed.next(record)) {
    records += count;
    if (!__all_sync(WHOLE_WARP,
                    feed.lane >= count || filter_record(thread, *arguments.unsorted, record))) {
      launch.status->paused = 1;
      break;
    }
  }
  if (feed.lane == 0) atomicAdd(&launch.status->records, (u64)records);
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = is_last_block(launch);
  __syncthreads();
  if (!is_last) return;
  __threadfence();
  i64 count = load_volatile(&launch.status->paused)
                  ? 0
                  : load_volatile(&launch.status->pairs) & FilterSink::MASK;
  put_in_order(*arguments.unsorted, *arguments.output, {threadIdx.x, THREADS, count});
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0) report(launch);
}

}  // namespace gpmr
