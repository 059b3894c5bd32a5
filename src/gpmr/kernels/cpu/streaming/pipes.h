// Moves bytes to and from a command's three pipes without the interpreter lock, which many lanes
// would otherwise fight over for every few kilobytes. streaming/pipes.py calls this.
#pragma once
#include <errno.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

namespace gpmr {

// One pipe, and the buffer that is written to it or read from it. `descriptor` is -1 once closed.
struct PipeTransfer {
  i64 descriptor;
  u8* data;
  i64 size, done, has_ended;
};

FN i64 milliseconds_now() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Writes to the first pipe and reads from the other two, none of which may block. Returns when a
// buffer is used up, a pipe has ended, or the time is over.
extern "C" void gpmr_exchange(PipeTransfer* pipes, i64 milliseconds) {
  const i64 deadline = milliseconds_now() + milliseconds;
  pollfd watched[3];
  for (int n = 0; n < 3; ++n) watched[n] = {(int)pipes[n].descriptor, short(n ? POLLIN : POLLOUT)};
  for (i64 left = milliseconds; left > 0; left = deadline - milliseconds_now()) {
    if (poll(watched, 3, left) <= 0) return;
    for (int n = 0; n < 3; ++n) {
      if (!watched[n].revents) continue;
      PipeTransfer& pipe = pipes[n];
      u8* at = pipe.data + pipe.done;
      const i64 room = pipe.size - pipe.done;
      const i64 count = n ? read(pipe.descriptor, at, room) : write(pipe.descriptor, at, room);
      if (count > 0) pipe.done += count;
      else pipe.has_ended = !count || (errno != EAGAIN && errno != EINTR);
      if (pipe.has_ended || pipe.done == pipe.size) return;
    }
  }
}

}  // namespace gpmr
