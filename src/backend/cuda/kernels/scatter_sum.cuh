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
  for (long long first = threadIdx.x - lane; first < count; first += kBlockThreads) {
    const int row = first + lane < count
                        ? static_cast<int>(indices[outer * index_stride + first + lane] - first_row)
                        : -1;
    for (unsigned hits = __ballot_sync(kWholeWarp, row >= 0 && row < kRows); hits != 0;
         hits &= hits - 1) {
      const int source = __ffs(hits) - 1;
      T* total = own + __shfl_sync(kWholeWarp, row, source) * kWidth + lane;
      if (has_column)
        *total = op::add(*total,
                         updates[(outer * count + first + source) * inner + first_column + lane]);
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
