// Sums updates [count, inner] into a table [size, inner], with no atomics, so that the order of
// the additions is fixed.
//
// Every block must look through all the indices, so there are only as many as the card runs at
// once. A block owns the rows whose low `bits` are its own, which spreads the common ids of a
// sorted vocabulary. It lists the updates that land there, in order, and each row's warp adds them.
// If one row fills much of the list, as padding's does, all the warps share that one.
template <int kColumns, class T>
class ListedSum {
 public:
  static constexpr int kWarps = kBlockThreads / 32;
  static constexpr int kAhead = 8;  // The indices that a thread looks at between two barriers.
  static constexpr int kLongList = 256;

  struct Shared {
    T parts[kWarps][kColumns][32];
    int rows[kLongList + kAhead * kBlockThreads];
    int positions[kLongList + kAhead * kBlockThreads];
    int found[2][kWarps];
  };

  SUREFIT_SCALAR ListedSum(T* table, const T* updates, int inner, int bits, unsigned block,
                           void* shared)
      : table_(table),
        updates_(updates),
        inner_(inner),
        bits_(bits),
        low_(block & ((1U << bits) - 1)),
        column_((block >> bits) * kColumns * 32 + lane_),
        shared_(*static_cast<Shared*>(shared)) {}

  SUREFIT_SCALAR void run(const int* indices, long long size, long long count) {
    int next[kAhead];
    const auto fetch = [&](long long first) {
#pragma unroll
      for (int i = 0; i < kAhead; ++i)
        next[i] = first + i * 32 < count ? indices[first + i * 32] : -1;
    };
    const int offset = warp_ * kAhead * 32 + lane_;
    fetch(offset);
    for (long long row = low_ + (warp_ << bits_); row < size; row += kWarps << bits_) {
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        if (has_column(i)) table_[row * inner_ + column_ + i * 32] = 0;
      }
    }
    int turn = 0;
    for (long long start = 0; start < count; start += kAhead * kBlockThreads, turn ^= 1) {
      int rows[kAhead];
#pragma unroll
      for (int i = 0; i < kAhead; ++i) rows[i] = next[i];
      fetch(start + kAhead * kBlockThreads + offset);
      list(rows, static_cast<int>(start + offset), shared_.found[turn]);
      if (listed_ > kLongList || start + kAhead * kBlockThreads >= count) add_listed();
    }
  }

 private:
  struct Total {
    T at[kColumns] = {};
  };

  SUREFIT_SCALAR bool has_column(int i) const { return column_ + i * 32 < inner_; }
  SUREFIT_SCALAR bool owns(int row) const { return (row >> bits_) % kWarps == warp_; }

  SUREFIT_SCALAR void list(const int (&rows)[kAhead], int position, int* found) {
    unsigned hits[kAhead];
    int own = 0;
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      // The sign tells what lies past the end.
      hits[i] = __ballot_sync(kWholeWarp, (rows[i] & (0x80000000U | ((1U << bits_) - 1))) == low_);
      own += __popc(hits[i]);
    }
    if (lane_ == 0) found[warp_] = own;
    __syncthreads();  // The counts are written, and the last list has been read.
    int entry = listed_;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      entry += warp < warp_ ? found[warp] : 0;
      listed_ += found[warp];
    }
    if (own == 0) return;
#pragma unroll
    for (int i = 0; i < kAhead; entry += __popc(hits[i++])) {
      if ((hits[i] >> lane_ & 1) == 0) continue;
      const int at = entry + __popc(hits[i] & ((1U << lane_) - 1));
      shared_.rows[at] = rows[i];
      shared_.positions[at] = position + i * 32;
    }
  }

  /// Adds the updates at the `position` of `kBatch` lanes from `first` on, but for those of -1. The
  /// loads have no condition, so that they all start before any is used.
  template <int kBatch>
  SUREFIT_SCALAR void add_lanes(Total& total, int position, int first) const {
    T values[kBatch][kColumns];
    const unsigned wanted = __ballot_sync(kWholeWarp, position >= 0) >> first;
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      const T* row = updates_ + 1LL * __shfl_sync(kWholeWarp, max(position, 0), first + j) * inner_;
#pragma unroll
      for (int i = 0; i < kColumns; ++i) values[j][i] = row[min(column_ + i * 32, inner_ - 1)];
    }
#pragma unroll
    for (int j = 0; j < kBatch * kColumns; ++j) {
      const T value = (wanted >> j / kColumns & 1) != 0 ? values[j / kColumns][j % kColumns] : 0;
      total.at[j % kColumns] = op::add(total.at[j % kColumns], value);
    }
  }

  /// Sums the row's entries in every `stride`-th run of 32 from `first` on.
  SUREFIT_SCALAR Total sum_of(int row, int first, int stride) const {
    Total total;
    for (int entry = first + lane_; entry - lane_ < listed_; entry += stride * 32) {
      const int position =
          entry < listed_ && shared_.rows[entry] == row ? shared_.positions[entry] : -1;
      unsigned hits = __ballot_sync(kWholeWarp, position >= 0);
      if (__popc(hits) <= 2) {
        for (; hits != 0; hits &= hits - 1) add_lanes<1>(total, position, __ffs(hits) - 1);
        continue;
      }
#pragma unroll 1
      for (int lane = 0; lane < 32; lane += 32 / kColumns)
        add_lanes<32 / kColumns>(total, position, lane);
    }
    return total;
  }

  template <class Sum>
  SUREFIT_SCALAR void add_to_row(long long row, const Sum& sum) const {
    T* first = table_ + row * inner_ + column_;
    Total before;
#pragma unroll
    for (int i = 0; i < kColumns; ++i) before.at[i] = has_column(i) ? first[i * 32] : 0;
    const Total total = sum();
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      if (has_column(i)) first[i * 32] = op::add(before.at[i], total.at[i]);
    }
  }

  SUREFIT_SCALAR void add_common(int row) const {
    const Total part = sum_of(row, warp_ * 32, kWarps);
#pragma unroll
    for (int i = 0; i < kColumns; ++i) shared_.parts[warp_][i][lane_] = part.at[i];
    __syncthreads();  // All the parts are written.
    if (!owns(row)) return;
    add_to_row(row, [&] {
      Total total;
#pragma unroll
      for (int j = 0; j < kWarps * kColumns; ++j) {
        T& sum = total.at[j % kColumns];
        sum = op::add(sum, shared_.parts[j / kColumns][j % kColumns][lane_]);
      }
      return total;
    });
  }

  SUREFIT_SCALAR void add_listed() {
    __syncthreads();  // The list is written.
    const int common = listed_ > kLongList / 2 ? most_common() : -1;
    if (common >= 0) add_common(common);
    for (int start = 0; start < listed_; start += 32) {
      const int own = start + lane_ < listed_ ? shared_.rows[start + lane_] : -1;
      for (unsigned left = __ballot_sync(kWholeWarp, own >= 0 && own != common && owns(own));
           left != 0;) {
        const int row = __shfl_sync(kWholeWarp, own, __ffs(left) - 1);
        left &= ~__ballot_sync(kWholeWarp, own == row);
        add_to_row(row, [&] { return sum_of(row, start, listed_); });
      }
    }
    listed_ = 0;
  }

  /// The row that is most frequent among 32 entries from all over the list.
  SUREFIT_SCALAR int most_common() const {
    const int own = shared_.rows[lane_ * listed_ / 32];
    int best = 0, most = 0;
    for (int lane = 0; lane < 32; lane += 4) {
      const int row = __shfl_sync(kWholeWarp, own, lane);
      const int votes = __popc(__ballot_sync(kWholeWarp, own == row));
      best = votes > most ? row : best;
      most = max(most, votes);
    }
    return most >= 4 ? best : -1;
  }

  const int lane_ = threadIdx.x % 32, warp_ = threadIdx.x / 32;
  T* table_;
  const T* updates_;
  int inner_, bits_, low_, column_;
  Shared& shared_;
  int listed_ = 0;
};
