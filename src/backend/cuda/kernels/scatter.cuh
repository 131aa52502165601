// Combines updates [outer, count, inner] into the rows of a table [outer, size, inner], in place
// and with no atomics, so that the order is fixed.
//
// The rows are divided into `parts` by a hash. A warp owns one part, 32 columns wide. It
// looks through all the indices and lists its own in shared memory. Whenever the list is nearly
// full, it combines each row's updates in registers and then changes that row once.
template <int kCapacity, class Stored, class T, class Combine>
SUREFIT_SCALAR void scatter(Stored* table, const T* updates, const int* indices,
                            long long index_stride, long long outers, long long size,
                            long long inner, long long count, unsigned parts, long long block,
                            void* shared, Combine combine) {
  constexpr int kAhead = 8;  // Loads of indices that start before any is used.
  const int lane = threadIdx.x % 32;
  const long long warp = block * (kBlockThreads / 32) + threadIdx.x / 32;
  const long long across = (inner + 31) / 32;
  const long long column = warp / parts % across * 32 + lane;
  const long long outer = warp / parts / across;
  if (outer >= outers) return;
  table += outer * size * inner;
  updates += outer * count * inner;
  indices += outer * index_stride;

  int* rows = static_cast<int*>(shared) + threadIdx.x / 32 * 2 * kCapacity;
  int* positions = rows + kCapacity;
  const bool has_column = column < inner;
  const T* own_column = updates + (has_column ? column : 0);
  const auto update_at = [&](int entry) { return own_column[positions[entry] * inner]; };

  // Takes the entries from `first` on that name its row off the list. A common index, such as
  // padding's, has thousands, so up to 32 are loaded before any is used.
  const auto update_row = [&](int first, int listed) {
    const int row = rows[first];
    const T before = has_column ? static_cast<T>(table[row * inner + column]) : T(0);
    T total = update_at(first);
    for (int start = first + 1; start < listed; start += 32) {
      const bool is_same = start + lane < listed && rows[start + lane] == row;
      if (is_same) rows[start + lane] = -1;
      unsigned hits = __ballot_sync(kWholeWarp, is_same);
      // Every load in a group is used. The compiler would hold back one that might not be.
#pragma unroll
      for (int halvings = 0; halvings <= 5; ++halvings) {
        const int group = 32 >> halvings;
        if (__popc(hits) < group) continue;
        T values[32];
#pragma unroll
        for (int i = 0; i < group; ++i, hits &= hits - 1)
          values[i] = update_at(start + (group == 32 ? i : __ffs(hits) - 1));
#pragma unroll
        for (int i = 0; i < group; ++i) total = combine(total, values[i]);
      }
    }
    if (has_column) table[row * inner + column] = static_cast<Stored>(combine(before, total));
    __syncwarp();  // Every lane sees which entries are gone.
  };

  int listed = 0;
  for (long long start = 0; start < count; start += kAhead * 32) {
    int found[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i)
      found[i] = start + i * 32 + lane < count ? indices[start + i * 32 + lane] : -1;
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const unsigned long long hash = static_cast<unsigned>(found[i]) * 0x9E3779B9U;
      const bool is_own = found[i] >= 0 && hash * parts >> 32 == warp % parts;
      const unsigned hits = __ballot_sync(kWholeWarp, is_own);
      if (is_own) {
        const int entry = listed + __popc(hits & ((1U << lane) - 1));
        rows[entry] = found[i];
        positions[entry] = static_cast<int>(start + i * 32 + lane);
      }
      listed += __popc(hits);
    }
    if (listed + kAhead * 32 <= kCapacity && start + kAhead * 32 < count) continue;
    __syncwarp();  // The list is written.
    for (int first = 0; first < listed;) {
      const unsigned left =
          __ballot_sync(kWholeWarp, first + lane < listed && rows[first + lane] >= 0);
      if (left != 0) update_row(first + __ffs(left) - 1, listed);
      first += left != 0 ? __ffs(left) : 32;
    }
    __syncwarp();  // It has been read.
    listed = 0;
  }
}
