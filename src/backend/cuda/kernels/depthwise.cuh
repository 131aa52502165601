// A depthwise convolution of [batch, height, width, channels], in its three directions.
//
// A thread takes kRun neighbouring channels at kTile neighbouring places of a row, and walks down a
// band of rows. It loads each row once, a step ahead, and keeps in registers all the taps and the
// rows that they reach. Neighbouring threads take neighbouring channels. The padding is never
// stored: a load outside the image gives zeros.

template <class T, int kDown, int kAcross, int kStrideDown, int kStride, int kRun, int kTile>
struct Depthwise {
  int batch, height, width, channels;
  int rows, columns;  // Of the windows.
  int above, before;  // The padding.
  int band;           // The rows of windows in a band.

  SUREFIT_SCALAR void output(T* y, const T* x, const T* kernel, unsigned block) const {
    slide<false>(y, x, kernel, block);
  }

  SUREFIT_SCALAR void input_gradient(T* of_x, const T* kernel, const T* y, unsigned block) const {
    slide<true>(of_x, y, kernel, block);
  }

  /// A block sums a slab of `lanes` runs of channels over one part of the batch's rows of windows,
  /// into [parts, taps, channels]. Its workers share the part's bands and tiles.
  SUREFIT_SCALAR void kernel_gradient(float* of_kernel, const T* x, const T* y, int rows_of_part,
                                      unsigned lanes, unsigned block, float* shared) const {
    const unsigned slabs = channels / kRun / lanes, workers = kBlockThreads / lanes;
    const unsigned tiles = (columns + kTile - 1) / kTile;
    const int part = block / slabs, first_channel = block % slabs * lanes * kRun;
    const int end_of_part = min((part + 1) * rows_of_part, batch * rows);
    Values sums[kDown][kAcross] = {};
#pragma unroll 1
    for (unsigned item = threadIdx.x / lanes; threadIdx.x < workers * lanes; item += workers) {
      int line = part * rows_of_part + item / tiles * band;
      if (line >= end_of_part) break;
#pragma unroll 1
      for (const int end = min(line + band, end_of_part); line < end;) {
        const int first = unsigned(line) % rows, count = min(end - line, rows - first);
        const Place at{int(unsigned(line) / rows), int(item % tiles), int(tiles),
                       int(first_channel + threadIdx.x % lanes * kRun)};
        add_products(sums, x, y, at, first, first + count);
        line += count;
      }
    }
    const unsigned values = lanes * kRun;
#pragma unroll
    for (int down = 0; down < kDown; ++down) {
      const int first = down - down % kRowsAtOnce, taps = (down + 1 - first) * kAcross;
      if (down > 0 && down == first) __syncthreads();  // The last totals have been taken.
#pragma unroll
      for (int tap = 0; tap < kAcross; ++tap)
        store(shared + ((taps - kAcross + tap) * kBlockThreads + threadIdx.x) * kRun,
              sums[down][tap]);
      if (down + 1 < kDown && down + 1 - first < kRowsAtOnce) continue;
      __syncthreads();
#pragma unroll 1
      for (unsigned item = threadIdx.x; item < taps * values; item += kBlockThreads) {
        const int tap = item / values, value = item % values;
        float total = 0;
        for (unsigned worker = 0; worker < workers; ++worker)
          total += shared[tap * kBlockThreads * kRun + worker * values + value];
        of_kernel[((part * kDown + first) * kAcross + tap) * channels + first_channel + value] =
            total;
      }
    }
  }

 private:
  /// The rows of windows that meet in one row of the image.
  static constexpr int kAges = (kDown + kStrideDown - 1) / kStrideDown;
  static constexpr int kSpan = (kTile - 1) * kStride + kAcross;
  /// The rows of taps whose sums shared memory holds: 32 floats for each thread.
  static constexpr int kRowsAtOnce = 32 / kRun / kAcross;

  using Values = Pack<float, kRun>;
  /// A run as it is loaded. Whole words are taken apart more cheaply than 16-bit floats are.
  using Words = Pack<unsigned, (kRun * sizeof(T) + 3) / 4>;

  struct Place {
    int image, tile, tiles, channel;
  };

  /// kCount neighbouring places in each row of an image, which are those of one of its tiles. The
  /// first tile's start at `lowest`, and each further one's `pace` places later.
  template <class Element, int kCount>
  struct Strip {
    int row_count, column_count, channels;
    int first, lowest, highest;
    Element* corner;

    SUREFIT_SCALAR Strip(Element* images, const Place& at, int row_count, int column_count,
                         int channels, int lowest, int pace)
        : row_count(row_count),
          column_count(column_count),
          channels(channels),
          first(lowest + at.tile * pace),
          lowest(lowest),
          highest(lowest + (at.tiles - 1) * pace),
          corner(images + ((at.image * row_count * column_count + first) * channels + at.channel)) {
    }

    /// Where the sizes are constants, most places need no test.
    SUREFIT_SCALAR bool has(int i) const {
      return (lowest + i >= 0 || first + i >= 0) &&
             (highest + i < column_count || first + i < column_count);
    }

    /// Leaves the places outside the image as they are, which must be zeros.
    SUREFIT_SCALAR void read(int row, Words (&words)[kCount]) const {
      if (unsigned(row) < unsigned(row_count)) {
        const Element* start = corner + row * (column_count * channels);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          if (has(i)) words[i] = words_at(start + i * channels);
        }
      } else {
#pragma unroll
        for (int i = 0; i < kCount; ++i) words[i] = {};
      }
    }

    SUREFIT_SCALAR void write(int row, const Values (&values)[kCount]) const {
      if (unsigned(row) >= unsigned(row_count)) return;
      Element* start = corner + row * (column_count * channels);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (has(i)) store_rounded(start + i * channels, values[i].at);
      }
    }
  };

  static SUREFIT_SCALAR Words words_at(const T* from) {
    if constexpr (kRun * sizeof(T) == 2) {
      return {{from->bits}};
    } else {
      return load<sizeof(Words) / 4>(reinterpret_cast<const unsigned*>(from));
    }
  }

  static SUREFIT_SCALAR Values widened(const Words& words) {
    Values values;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if constexpr (sizeof(T) == 2) {
        values.at[i] = half_of<T>(words.at[i / 2], i % 2);
      } else {
        values.at[i] = __uint_as_float(words.at[i]);
      }
    }
    return values;
  }

  /// Hands over the row that was loaded ahead, and starts to load another.
  template <int kCount>
  static SUREFIT_SCALAR void take(Values (&values)[kCount], Words (&ahead)[kCount],
                                  const Strip<const T, kCount>& strip, int next_row) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = widened(ahead[i]);
    strip.read(next_row, ahead);
  }

  static SUREFIT_SCALAR void add(Values& sum, const Values& a, const Values& b) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) sum.at[i] = fmaf(a.at[i], b.at[i], sum.at[i]);
  }

  /// Moves the rows up by kBy, and clears the last ones.
  template <int kBy, int kRows>
  static SUREFIT_SCALAR void move_up(Values (&values)[kRows][kTile]) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int j = 0; j < kTile; ++j)
        values[r][j] = r + kBy < kRows ? values[(r + kBy) % kRows][j] : Values{};
    }
  }

  /// In step `s` the last rows of the image that the windows of row `s` reach come in.
  SUREFIT_SCALAR int image_row_of(int step) const {
    return (step + kAges - 1) * kStrideDown - above;
  }
  /// The steps outside these meet only padding.
  SUREFIT_SCALAR int first_step() const { return above / kStrideDown - (kAges - 1); }
  SUREFIT_SCALAR int end_of_steps() const {
    return (above + height + kStrideDown - 1) / kStrideDown - (kAges - 1);
  }

  /// Each step ends a row of windows, or backwards the rows of the image at which those start.
  /// There a tile starts where a window does, so each of its places meets taps that are known here,
  /// and no work goes on those that the stride steps over.
  template <bool kBackwards>
  SUREFIT_SCALAR void slide(T* to, const T* from, const T* kernel, unsigned block) const {
    static_assert(!kBackwards || kTile % kStride == 0);
    constexpr int kIn = kBackwards ? 1 : kStrideDown, kOut = kBackwards ? kStrideDown : 1;
    constexpr int kBack = (kAcross - 1) / kStride;
    constexpr int kCount = kBackwards ? kBack + kTile / kStride : kSpan;
    const int skipped = kBackwards ? before % kStride : 0;
    const int lowest = kBackwards ? above / kStrideDown : 0;
    const int highest = kBackwards ? end_of_steps() + kAges - 1 : rows;
    const unsigned runs = channels / kRun, bands = (highest - lowest + band - 1) / band;
    const unsigned tiles = ((kBackwards ? skipped + width : columns) + kTile - 1) / kTile;
    const unsigned item = block * kBlockThreads + threadIdx.x;
    const Place at{int(item / runs / tiles / bands), int(item / runs % tiles), int(tiles),
                   int(item % runs * kRun)};
    if (at.image >= batch) return;
    const int first = lowest + item / runs / tiles % bands * band, end = min(first + band, highest);
    const auto in = kBackwards ? Strip<const T, kCount>(from, at, rows, columns, channels,
                                                        before / kStride - kBack, kTile / kStride)
                               : Strip<const T, kCount>(from, at, height, width, channels, -before,
                                                        kTile * kStride);
    const Strip<T, kTile> out(to, at, kBackwards ? height : rows, kBackwards ? width : columns,
                              channels, -skipped, kTile);
    int step = max(first - (kAges - 1), min(first, kBackwards ? 0 : first_step()));
    const int stop = min(end, kBackwards ? rows : end_of_steps());

    const auto row_of = [&](int step) { return kBackwards ? step : image_row_of(step); };
    Words ahead[kIn][kCount] = {};
#pragma unroll
    for (int p = 0; p < kIn; ++p) in.read(row_of(step) + p, ahead[p]);
    Values weights[kDown][kAcross], sums[kAges * kOut][kTile] = {};
#pragma unroll
    for (int tap = 0; tap < kDown * kAcross; ++tap)
      weights[tap / kAcross][tap % kAcross] =
          widened(words_at(kernel + at.channel + tap * channels));
    const auto end_step = [&] {
#pragma unroll
      for (int r = 0; r < kOut; ++r)
        out.write(step < first ? -1 : kBackwards ? step * kOut + r - above : step, sums[r]);
      move_up<kOut>(sums);
      ++step;
    };
#pragma unroll 1
    while (step < stop) {
#pragma unroll
      for (int p = 0; p < kIn; ++p) {
        Values values[kCount];
        take(values, ahead[p], in, step + 1 < stop ? row_of(step + 1) + p : -1);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
#pragma unroll
          for (int term = 0; term < kAges * kOut * kAcross; ++term) {
            const int r = term / kAcross, tap = term % kAcross;
            const int down = kBackwards ? r : p + (kAges - 1 - r) * kStrideDown;
            const int j = kBackwards ? (i - kBack) * kStride + tap : (i - tap) / kStride;
            if (down < kDown && j >= 0 && j < kTile && (kBackwards || (i - tap) % kStride == 0))
              add(sums[r][j], values[i], weights[down][tap]);
          }
        }
      }
      end_step();
    }
#pragma unroll 1
    while (step < end) end_step();
  }

  /// Adds the terms of the rows of windows from `first` to `end`. An infinity in x meets only the
  /// windows that it is in, and none of the zeros that stand for others.
  SUREFIT_SCALAR void add_products(Values (&sums)[kDown][kAcross], const T* x, const T* y,
                                   const Place& at, int first, int end) const {
    const Strip<const T, kSpan> in(x, at, height, width, channels, -before, kTile * kStride);
    const Strip<const T, kTile> out(y, at, rows, columns, channels, 0, kTile);
    int step = first - (kAges - 1);
    const int stop = min(end, end_of_steps());
    Words ahead[kStrideDown][kSpan] = {}, upstream_ahead[kTile] = {};
#pragma unroll
    for (int p = 0; p < kStrideDown; ++p) in.read(image_row_of(step) + p, ahead[p]);
    out.read(first, upstream_ahead);
    Values upstream[kAges][kTile] = {};
#pragma unroll 1
    for (; step < stop; ++step) {
      move_up<1>(upstream);
      take(upstream[kAges - 1], upstream_ahead, out, step + kAges < end ? step + kAges : -1);
#pragma unroll
      for (int p = 0; p < kStrideDown; ++p) {
        Values values[kSpan];
        take(values, ahead[p], in, step + 1 < stop ? image_row_of(step + 1) + p : -1);
#pragma unroll
        for (int r = 0; r < kAges; ++r) {
          const int down = p + (kAges - 1 - r) * kStrideDown;
          if (down >= kDown || step + r < first || step + r >= end) continue;
#pragma unroll
          for (int term = 0; term < kSpan * kAcross; ++term) {
            const int i = term / kAcross, tap = term % kAcross, j = (i - tap) / kStride;
            if (i >= tap && j < kTile && (i - tap) % kStride == 0 && out.has(j))
              add(sums[down][tap], values[i], upstream[r][j]);
          }
        }
      }
    }
  }
};
