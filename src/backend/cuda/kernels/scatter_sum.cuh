// Sums updates [outer, count, inner] into a table [outer, size, inner], with no atomics, so that
// the order of the additions is fixed.
//
// A block owns a tile of the table, 512 / kWidth rows by kWidth columns. Its warps each look
// through an eighth of the indices and add what lands in the tile to a copy of their own; the
// copies are then added up.
template <int kWidth, class T>
SUREFIT_SCALAR void scatter_sum(T* table, const T* updates, const int* indices,
                                long long index_stride, long long size, long long inner,
                                long long count, long long block, void* shared) {
  constexpr int kTile = 512;
  constexpr int kRows = kTile / kWidth;
  constexpr int kWarps = kBlockThreads / 32;
  const long long across = (inner + kWidth - 1) / kWidth;
  const long long down = (size + kRows - 1) / kRows;
  const long long first_column = block % across * kWidth;
  const long long first_row = block / across % down * kRows;
  const long long outer = block / across / down;
  const int lane = threadIdx.x % 32;

  T* copies = static_cast<T*>(shared);
  for (int i = threadIdx.x; i < kWarps * kTile; i += kBlockThreads) copies[i] = 0;
  __syncthreads();

  T* own = copies + threadIdx.x / 32 * kTile;
  const bool has_column = lane < kWidth && first_column + lane < inner;
  // Both loops start several loads before they use any: a common index, such as padding's, is
  // thousands of additions in a row.
  constexpr int kAhead = 8;
  for (long long start = threadIdx.x - lane; start < count; start += kAhead * kBlockThreads) {
    int rows[kAhead];
    unsigned landing = 0;
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const long long at = start + i * kBlockThreads + lane;
      rows[i] = at < count ? static_cast<int>(indices[outer * index_stride + at] - first_row) : -1;
      landing |= rows[i] >= 0 && rows[i] < kRows ? 1U << i : 0;
    }
    if (__ballot_sync(kWholeWarp, landing != 0) == 0) continue;
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const T* first = updates + (outer * count + start + i * kBlockThreads) * inner + first_column;
      for (unsigned hits = __ballot_sync(kWholeWarp, (landing >> i & 1) != 0); hits != 0;) {
        T values[kAhead];
        int sources[kAhead];
#pragma unroll
        for (int j = 0; j < kAhead; ++j, hits &= hits - 1) {
          sources[j] = __ffs(hits) - 1;
          values[j] = has_column && hits != 0 ? first[sources[j] * inner + lane] : 0;
        }
#pragma unroll
        for (int j = 0; j < kAhead; ++j) {
          if (sources[j] < 0) break;
          T* total = own + __shfl_sync(kWholeWarp, rows[i], sources[j]) * kWidth + lane;
          if (has_column) *total = op::add(*total, values[j]);
        }
      }
    }
  }
  __syncthreads();

  for (int i = threadIdx.x; i < kTile; i += kBlockThreads) {
    const long long row = first_row + i / kWidth;
    const long long column = first_column + i % kWidth;
    T total = copies[i];
    for (int warp = 1; warp < kWarps; ++warp) total = op::add(total, copies[warp * kTile + i]);
    if (row < size && column < inner) table[(outer * size + row) * inner + column] = total;
  }
}
