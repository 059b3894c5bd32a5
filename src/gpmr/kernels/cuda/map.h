// The GPU's kernel for folding into a table. One launch maps one chunk, with a thread for each
// record. Included after the generated Job.
#pragma once
#include "cuda/feed.h"
#include "cuda/sink.h"
#include "map/slots.h"

namespace gpmr {

extern "C" __global__ void __launch_bounds__(THREADS, MAP_BLOCKS_AT_ONCE)
    gpmr_map(const Launch launch) {
  __shared__ BlockCache<Job> cache;
  __shared__ int ends[THREADS];
  cache.clear();
  __syncthreads();

  u64 stack[SCRATCH_WORDS];
  ThreadState thread(launch, stack, SCRATCH_WORDS);
  Sink<Job> sink{cache, (JobSlot*)launch.table.slots};
  int warp = (blockIdx.x * THREADS + threadIdx.x) / 32;
  RecordFeed<Job::READS_LINES> feed(launch, ends + (threadIdx.x & ~31), warp,
                                    gridDim.x * (THREADS / 32));
  int records = 0;
  Record record;
  bool takes = start_taking(launch);
  while (int count = takes ? feed.next(record) : 0) {
    bool has_doubled = (records ^ (records + count)) > records;
    if (records && has_doubled) sink.expect(load_volatile(&launch.table.usage->keys));
    records += count;
    bool carry_on = feed.lane >= count || attempt<Job>(thread, sink, record);
    if (!__all_sync(WHOLE_WARP, carry_on)) {
      launch.status->paused = 1;
      break;
    }
  }

  if (takes) stop_taking(launch);
  add_for_warp(&launch.status->pairs, thread.pairs);
  if (feed.lane == 0 && launch.mode != LISTED) {
    launch.cursors[warp] = feed.cursor;
    atomicAdd(&launch.status->records, (u64)records);
  }
  __threadfence();
  __syncthreads();
  cache.flush(sink.slots);
  if (threadIdx.x == 0 && is_last_block(launch)) report(launch);
}

}  // namespace gpmr
