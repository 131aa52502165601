#include "io/array.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/half.h"
#include "core/os/memory.h"
#include "core/tensor_impl.h"

namespace surefit {
namespace {

struct StoredBool {
  std::uint8_t byte;
};

template <class Stored>
Stored value_of(Stored stored) {
  return stored;
}
bool value_of(StoredBool stored) { return stored.byte != 0; }
float value_of(Float16 stored) { return stored; }

template <class Element, class Value>
bool fits(Value value) {
  if constexpr (std::is_floating_point_v<Value> && sizeof(Value) > sizeof(Element)) {
    return std::abs(value) <= std::numeric_limits<Element>::max() || !std::isfinite(value);
  } else if constexpr (std::is_same_v<Value, std::uint64_t>) {
    return std::in_range<Element>(value);
  }
  return true;
}

// Yields the row-major position of each element, in the order in which the file stores them.
class Positions {
 public:
  explicit Positions(const ArrayLayout& layout) {
    if (!layout.column_major) return;
    sizes_ = layout.shape;
    strides_ = contiguous_strides(sizes_);
    index_.resize(sizes_.size());
  }

  std::int64_t next() {
    if (sizes_.empty()) return position_++;
    const std::int64_t current = position_;
    for (std::size_t axis = 0; axis < sizes_.size(); ++axis) {
      position_ += strides_[axis];
      if (++index_[axis] < sizes_[axis]) break;
      position_ -= sizes_[axis] * strides_[axis];
      index_[axis] = 0;
    }
    return current;
  }

 private:
  Ints sizes_, strides_, index_;
  std::int64_t position_ = 0;
};

// Converts piece by piece, so that the file's own form is never in memory as a whole.
template <class Stored, class Element>
void read_elements(InputStream& stream, const ArrayLayout& layout, std::string_view what,
                   void* to) {
  constexpr std::size_t kWidth = sizeof(Stored);
  constexpr std::size_t kPiece = (std::size_t{256} << 10) / kWidth;
  auto* elements = static_cast<Element*>(to);
  const auto total = static_cast<std::size_t>(element_count(layout.shape));
  const bool swapped = kWidth > 1 && layout.byte_order != std::endian::native;
  if (std::is_same_v<Stored, Element> && !swapped && !layout.column_major) {
    stream.read(elements, total * kWidth, what);
    return;
  }

  Positions positions(layout);
  std::vector<std::array<char, kWidth>> piece;
  for (std::size_t done = 0; done < total; done += piece.size()) {
    piece.resize(std::min(kPiece, total - done));
    std::uint64_t position = stream.offset();
    stream.read(piece.data(), piece.size() * kWidth, what);
    for (auto& bytes : piece) {
      if (swapped) std::reverse(bytes.begin(), bytes.end());
      Stored stored{};
      std::memcpy(&stored, bytes.data(), kWidth);
      const auto value = value_of(stored);
      if (!fits<Element>(value)) {
        stream.fail_at(position, "expected a value that {} can hold, got {}",
                       to_string(dtype_of<Element>()), value);
      }
      elements[positions.next()] = static_cast<Element>(value);  // NOLINT(*-signed-char-misuse)
      position += kWidth;
    }
  }
}

struct Conversion {
  char kind;
  int width;
  DType dtype;
  void (*read)(InputStream&, const ArrayLayout&, std::string_view, void*);
};

template <class Stored, class Element>
constexpr Conversion conversion(char kind) {
  return {kind, sizeof(Stored), dtype_of<Element>(), read_elements<Stored, Element>};
}

constexpr std::array kConversions{
    conversion<StoredBool, bool>('b'),
    conversion<std::uint8_t, std::uint8_t>('u'),
    conversion<std::uint16_t, std::int32_t>('u'),
    conversion<std::uint32_t, std::int64_t>('u'),
    conversion<std::uint64_t, std::int64_t>('u'),
    conversion<std::int8_t, std::int32_t>('i'),
    conversion<std::int16_t, std::int32_t>('i'),
    conversion<std::int32_t, std::int32_t>('i'),
    conversion<std::int64_t, std::int64_t>('i'),
    conversion<Float16, float>('f'),
    conversion<float, float>('f'),
    conversion<double, float>('f'),
    conversion<long double, float>('f'),
};

const Conversion& conversion_for(const InputStream& stream, const ArrayLayout& layout) {
  for (const Conversion& known : kConversions) {
    if (known.kind == layout.kind && known.width == layout.width) return known;
  }
  stream.fail_at(stream.offset(), "the header names the unknown element type '{}{}'", layout.kind,
                 layout.width);
}

std::string contents(const ArrayLayout& layout) {
  return fmt::format("the {} bytes of a {} array", element_count(layout.shape) * layout.width,
                     to_string(layout.shape));
}

}  // namespace

ArrayLayout read_array_header(InputStream& stream) {
  std::array<char, 4> start{};
  const std::string_view magic(start.data(), stream.read_up_to(start.data(), start.size()));
  if (magic == "\x93NUM") return read_npy_header(stream);
  if (magic.size() == 4 && magic[0] == 0 && magic[1] == 0) {
    return read_idx_header(stream, static_cast<std::uint8_t>(magic[2]),
                           static_cast<std::uint8_t>(magic[3]));
  }
  stream.fail_at(0, R"(expected a .npy file (\x93NUMPY) or an IDX file (\x00\x00), got {})",
                 magic.empty() ? "an empty file" : fmt::format("\"{}\"", printable(magic)));
}

TensorType checked_array_type(const InputStream& stream, const ArrayLayout& layout) {
  TensorType type{layout.shape, conversion_for(stream, layout).dtype};
  std::uint64_t stored_bytes = 0;
  try {
    stored_bytes = type.size() * layout.width;
  } catch (const InputError& error) {
    stream.fail_at(stream.offset(), "the header is damaged: {}", error.what());
  }

  if (stored_bytes > stream.most_left()) {
    stream.fail_at(stream.offset(),
                   "expected {}, but at most {} follow; the file is cut short or its header is "
                   "damaged",
                   contents(layout), stream.most_left());
  }
  return type;
}

void read_array_elements(InputStream& stream, const ArrayLayout& layout, void* to) {
  conversion_for(stream, layout).read(stream, layout, "more elements", to);
}

Tensor read_array(InputStream& stream) {
  const ArrayLayout layout = read_array_header(stream);
  const TensorType type = checked_array_type(stream, layout);
  if (type.bytes() > os::physical_memory()) {
    stream.fail_at(stream.offset(), "a {} needs {} bytes, but this machine's memory has {}",
                   to_string(type), type.bytes(), os::physical_memory());
  }

  Tensor tensor = uninitialized(type);
  const std::string what = contents(layout);
  conversion_for(stream, layout).read(stream, layout, what, mutable_data(tensor));
  stream.expect_end(what);
  return tensor;
}

}  // namespace surefit
