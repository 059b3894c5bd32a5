// Threads that move bytes between ordinary memory or a file and a GPU, each through a pinned buffer
// of its own. They never take the interpreter lock. See devices/cuda/copy_threads.py.
#pragma once
#include <pthread.h>
#include <unistd.h>

#include "runtime/base.h"

namespace gpmr {

constexpr int UNREADABLE = -1;

struct CopyRange {
  u64 host, device, size;
};

struct Transfer {
  CopyRange* ranges;  // none is empty, and each shrinks as it is handed out
  u64 window;
  u64 left;  // bytes that no thread has taken
  bool to_host;
  int file;  // if not negative, a range's `host` is an offset in it
  int busy, error;
  Transfer* next;
};

struct CopyThreads {
  int (*copy)(u64 to, u64 from, u64 size, void* stream);
  int (*wait)(void* stream);
  Transfer* transfers = nullptr;
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t posted = PTHREAD_COND_INITIALIZER, ended = PTHREAD_COND_INITIALIZER;

  // Returns the transfer that is nearest its end, or the oldest among equals. It goes first, so
  // that its lane can compute while the others copy.
  Transfer* shortest() const {
    Transfer* best = nullptr;
    for (Transfer* each = transfers; each; each = each->next)
      if (each->left && (!best || each->left <= best->left)) best = each;
    return best;
  }

  // Takes the next window of a transfer. Windows end on multiples of their size, or two threads
  // would each clear the same huge page.
  static CopyRange take(Transfer& transfer) {
    CopyRange &rest = *transfer.ranges, taken = rest;
    u64 room = transfer.window - rest.host % transfer.window;
    if (room < rest.size) taken.size = room;
    rest = {rest.host + taken.size, rest.device + taken.size, rest.size - taken.size};
    transfer.ranges += rest.size == 0;
    transfer.left -= taken.size;
    return taken;
  }

  int move(CopyRange range, bool to_host, int file, void* buffer, void* stream) const {
    if (file >= 0 && pread(file, buffer, range.size, range.host) != (i64)range.size)
      return UNREADABLE;
    if (file < 0 && !to_host) __builtin_memcpy(buffer, (void*)range.host, range.size);
    int error = to_host ? copy((u64)buffer, range.device, range.size, stream)
                        : copy(range.device, (u64)buffer, range.size, stream);
    if (!error) error = wait(stream);
    if (!error && to_host) __builtin_memcpy((void*)range.host, buffer, range.size);
    return error;
  }
};

extern "C" CopyThreads* gpmr_copiers(decltype(CopyThreads::copy) copy,
                                     decltype(CopyThreads::wait) wait) {
  return new CopyThreads{copy, wait};
}

// The body of a thread. It never returns.
extern "C" void gpmr_serve(CopyThreads* all, void* buffer, void* stream) {
  pthread_mutex_lock(&all->lock);
  for (;;) {
    Transfer* transfer;
    while (!(transfer = all->shortest())) pthread_cond_wait(&all->posted, &all->lock);
    CopyRange range = all->take(*transfer);
    ++transfer->busy;
    // Each wakes two more, so a short transfer disturbs few threads, and no one pays for all.
    for (int i = 0; i < 2 && transfer->left; ++i) pthread_cond_signal(&all->posted);
    pthread_mutex_unlock(&all->lock);
    int error = all->move(range, transfer->to_host, transfer->file, buffer, stream);
    pthread_mutex_lock(&all->lock);
    if (error) transfer->error = error, transfer->left = 0;
    if (--transfer->busy == 0 && transfer->left == 0) pthread_cond_broadcast(&all->ended);
  }
}

// Copies the ranges, and returns 0 once all have arrived, or else the driver's error.
extern "C" int gpmr_transfer(CopyThreads* all, CopyRange* ranges, u64 size, u64 window,
                             bool to_host, int file) {
  pthread_mutex_lock(&all->lock);
  Transfer own{ranges, window, size, to_host, file, 0, 0, all->transfers};
  all->transfers = &own;
  pthread_cond_signal(&all->posted);
  while (own.left || own.busy) pthread_cond_wait(&all->ended, &all->lock);
  Transfer** link = &all->transfers;
  while (*link != &own) link = &(*link)->next;
  *link = own.next;
  pthread_mutex_unlock(&all->lock);
  return own.error;
}

}  // namespace gpmr
