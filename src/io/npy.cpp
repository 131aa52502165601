#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "io/array.h"

namespace surefit {
namespace {

constexpr std::size_t kMaxHeaderBytes = 65535;

// The header is a Python literal, such as
//   {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
// and only that much of Python is understood.
class HeaderParser {
 public:
  /// `text` is what was last read from `stream`.
  HeaderParser(const InputStream& stream, std::string_view text) : stream_(stream), rest_(text) {}

  ArrayLayout parse() {
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    ArrayLayout layout;
    expect("{");
    while (!missing.empty()) {
      const std::string_view key = quoted();
      if (std::erase(missing, key) == 0) {
        stream_.fail_at(position(), "expected the key '{}' in the header, got '{}'", missing[0],
                        printable(key));
      }
      expect(":");
      if (key == "descr") element_type(layout);
      if (key == "fortran_order") layout.column_major = boolean();
      if (key == "shape") layout.shape = sizes();
      if (!accept(",") && !missing.empty()) unexpected(fmt::format("the key '{}'", missing[0]));
    }
    expect("}");
    return layout;
  }

 private:
  std::uint64_t position() const { return stream_.offset() - rest_.size(); }

  [[noreturn]] void unexpected(std::string_view expected) const {
    stream_.fail_at(position(), "expected {} in the header, got \"{}\"", expected,
                    printable(rest_));
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(fmt::format("\"{}\"", token));
  }

  std::string_view quoted() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'' && !accept("'")) unexpected("a quoted name");
    const std::size_t length = rest_.find(quote);
    if (length == std::string_view::npos) unexpected("a closing quote");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) unexpected("True or False");
    return false;
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) unexpected("the size of an axis");
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
      accept("L");  // Python 2's long integers.
      if (!accept(",") && !rest_.starts_with(')')) unexpected("\",\" or \")\"");
    }
    return shape;
  }

  void element_type(ArrayLayout& layout) {
    if (accept("[")) not_numbers("a structured array");
    const std::string_view descr = quoted();
    std::string_view code = descr;
    layout.byte_order = code.starts_with('<')   ? std::endian::little
                        : code.starts_with('>') ? std::endian::big
                                                : std::endian::native;
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (code.starts_with('O')) not_numbers("pickled Python objects, which are never loaded");
    if (code.find_first_of("US") == 0) not_numbers("text");
    const char* last = code.data() + code.size();
    if (code.find_first_of("buif") != 0 ||
        std::from_chars(code.data() + 1, last, layout.width).ptr != last || code.size() < 2) {
      not_numbers(fmt::format("the type '{}'", printable(descr)));
    }
    layout.kind = code[0];
  }

  [[noreturn]] void not_numbers(std::string_view found) const {
    stream_.fail_at(position(),
                    "expected integers, floats or booleans, got {}; save a rectangular array of "
                    "numbers, such as numpy.asarray(values, dtype=\"float32\")",
                    found);
  }

  const InputStream& stream_;
  std::string_view rest_;
};

}  // namespace

ArrayLayout read_npy_header(InputStream& stream) {
  std::array<std::uint8_t, 4> start{};
  stream.read(start.data(), start.size(), "the .npy signature and version");
  if (start[0] != 'P' || start[1] != 'Y') stream.fail_at(0, "expected the signature \\x93NUMPY");
  const int version = start[2];
  if (version < 1 || version > 3 || start[3] != 0) {
    stream.fail_at(6, "expected .npy version 1.0, 2.0 or 3.0, got {}.{}", version, start[3]);
  }

  std::array<std::uint8_t, 4> bytes{};
  stream.read(bytes.data(), version == 1 ? 2 : 4, "the length of the header");
  std::size_t length = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) length |= std::size_t{bytes[i]} << (8 * i);
  if (length > kMaxHeaderBytes) {
    stream.fail_at(8, "expected a header of at most {} bytes, but it claims {}", kMaxHeaderBytes,
                   length);
  }
  std::string text(length, ' ');
  stream.read(text.data(), length, fmt::format("a header of {} bytes", length));
  return HeaderParser(stream, text).parse();
}

}  // namespace surefit
