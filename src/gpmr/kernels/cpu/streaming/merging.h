// Cuts sorted runs of lines into batches, each of which comes wholly before the next.
//
// Each run shows a window of its next lines. No line beyond the windows can come before the least
// of their last lines, so a round takes all that are not after that one. Only the cutting is serial:
// any thread can then sort a batch.
#pragma once
#include <errno.h>
#include <unistd.h>

#include "cpu/streaming/keys.h"

namespace gpmr {

// Sorted lines, at an address if `descriptor` is -1, and otherwise at an offset in that file.
struct RunExtent {
  i64 descriptor, start, size;
};

struct RunCursor {
  RunExtent rest;     // what has not been taken, which starts with the window
  const u8* window;   // whole lines
  i64 window_size, taken;
  HeapBytes loaded;   // from a file: the window, and the start of the line after it
  ComparedLine first, last;

  // Makes at least `wanted` bytes of the rest available at `window`. Returns 0 or an errno.
  int load(i64 wanted) {
    if (rest.descriptor < 0) return window = (const u8*)rest.start, 0;
    const i64 kept = loaded.size ? loaded.data + loaded.size - window : 0;
    if (kept) memmove(loaded.data, window, kept);
    loaded.size = kept;
    if (!loaded.reserve(wanted - kept)) return ENOMEM;
    for (window = loaded.data; loaded.size < wanted;) {
      const i64 count = pread(rest.descriptor, loaded.data + loaded.size, wanted - loaded.size,
                              rest.start + loaded.size);
      if (count > 0) loaded.size += count;
      else if (!count || errno != EINTR) return count ? errno : EIO;
    }
    return 0;
  }

  // Moves past the lines that were taken. A window that is half empty gets up to `size` bytes
  // again, or more for one long line. Returns 0 or an errno.
  int advance(const KeyRules& rules, i64 size) {
    rest.start += taken, rest.size -= taken, window += taken, window_size -= taken, taken = 0;
    if (!rest.size) return 0;
    if (2 * window_size <= size && window_size < rest.size) {
      for (window_size = 0; !window_size; size *= 2) {
        const i64 wanted = size < rest.size ? size : rest.size;
        if (int error = load(wanted)) return error;
        window_size = search_back({window, (int)wanted}, u8('\n')) + 1;
      }
      last.set(rules, line_around(window_size - 1));
    }
    first.set(rules, line_from(window, window + window_size));
    return first.parts.has_failed || last.parts.has_failed ? ENOMEM : 0;
  }

  Text line_around(i64 offset) const {
    return line_from(window + search_back({window, (int)offset}, u8('\n')) + 1,
                     window + window_size);
  }

  // Returns the size of the window's lines that are not after `bound`.
  i64 size_up_to(const KeyRules& rules, const ComparedLine& bound, ComparedLine& probe) const {
    if (first.is_after(bound)) return 0;
    if (!last.is_after(bound)) return window_size;
    i64 low = first.line.size + 1, high = last.line.data - window;
    while (low < high) {
      probe.set(rules, line_around((low + high) / 2));
      if (probe.is_after(bound)) high = probe.line.data - window;
      else low = probe.line.data - window + probe.line.size + 1;
    }
    return low;
  }

  void release() { free(loaded.data), free(first.parts.data), free(last.parts.data); }
};

struct RunMerge {
  const KeyRules* rules;
  RunCursor* cursors;
  i64 count, window_size, planned;
  ComparedLine probe;

  // Decides what the next round takes from each run, and sets `planned`. Returns 0 or an errno.
  int plan() {
    const ComparedLine* bound = nullptr;
    for (i64 n = 0; n < count;) {
      RunCursor& run = cursors[n];
      if (run.taken || !run.window_size)
        if (int error = run.advance(*rules, window_size)) return error;
      if (!run.rest.size) {
        run.release();
        run = cursors[--count];
        continue;
      }
      if (run.window_size < run.rest.size && (!bound || bound->is_after(run.last)))
        bound = &run.last;
      ++n;
    }
    for (RunCursor* run = cursors; run < cursors + count; ++run)
      planned += run->taken = bound ? run->size_up_to(*rules, *bound, probe) : run->window_size;
    return probe.parts.has_failed ? ENOMEM : 0;
  }
};

// Returns a merge of the runs, or null without memory. The rules and the runs must outlive it.
extern "C" RunMerge* gpmr_open_merge(const KeyRules* rules, const RunExtent* runs, i64 count,
                                     i64 window_size) {
  auto merge = (RunMerge*)calloc(1, sizeof(RunMerge) + count * sizeof(RunCursor));
  if (!merge) return nullptr;
  *merge = {rules, (RunCursor*)(merge + 1), count, window_size};
  for (i64 n = 0; n < count; ++n) merge->cursors[n].rest = runs[n];
  return merge;
}

// Returns the least capacity for the next batch, which is 0 at the end, or else minus an errno.
extern "C" i64 gpmr_plan_batch(RunMerge* merge) {
  const int error = merge->planned ? 0 : merge->plan();
  return error ? -error : merge->planned;
}

// Copies as many rounds as fit. Returns their size, or minus an errno.
extern "C" i64 gpmr_take_batch(RunMerge* merge, u8* out, i64 capacity) {
  for (i64 size = 0;; merge->planned = 0) {
    const i64 planned = gpmr_plan_batch(merge);
    if (planned < 0) return planned;
    if (!planned || size + planned > capacity) return size;
    for (RunCursor* run = merge->cursors; run < merge->cursors + merge->count; ++run)
      if (run->taken) memcpy(out + size, run->window, run->taken), size += run->taken;
  }
}

extern "C" void gpmr_close_merge(RunMerge* merge) {
  for (i64 n = 0; n < merge->count; ++n) merge->cursors[n].release();
  free(merge->probe.parts.data);
  free(merge);
}

}  // namespace gpmr
