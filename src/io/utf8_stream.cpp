#include "io/utf8_stream.h"

#include <iconv.h>
#include <uchardet/uchardet.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace surefit {
namespace {

using namespace std::string_view_literals;

// Folders hold many small files, so the first piece is small.
constexpr std::size_t kFirstPiece = 8 << 10;
constexpr std::size_t kPiece = 128 << 10;
constexpr std::size_t kLongestCharacter = 4;
constexpr std::string_view kMark = "\xef\xbb\xbf";
constexpr std::string_view kRemedy =
    "save the file as UTF-8, or name its character set (--charset)";
// uchardet's names for the character sets of the Latin script.
constexpr std::array kLatinCharsets{"IBM852"sv,       "IBM865"sv,       "ISO-8859-1"sv,
                                    "ISO-8859-2"sv,   "ISO-8859-3"sv,   "ISO-8859-4"sv,
                                    "ISO-8859-9"sv,   "ISO-8859-10"sv,  "ISO-8859-13"sv,
                                    "ISO-8859-15"sv,  "ISO-8859-16"sv,  "MAC-CENTRALEUROPE"sv,
                                    "VISCII"sv,       "WINDOWS-1250"sv, "WINDOWS-1252"sv,
                                    "WINDOWS-1257"sv, "WINDOWS-1258"sv};

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

std::size_t ascii_end(std::string_view bytes, std::size_t at) {
  for (std::uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, bytes.data() + at, sizeof word);
    if ((word & 0x8080808080808080) != 0) break;
  }
  while (at < bytes.size() && is_ascii(bytes[at])) ++at;
  return at;
}

std::int64_t line_ends(std::string_view text) {
  std::int64_t count = 0;
  for (const char end : {'\n', '\r'}) {
    for (auto at = text.find(end); at != text.npos; at = text.find(end, at + 1)) ++count;
    if (count > 0) break;
  }
  return count;
}

// Without a mark, UTF-16 shows as zeros in every other byte of its spaces, digits and line ends.
std::string_view wide_charset(std::string_view start) {
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (start.starts_with("\xff\xfe")) return "UTF-16LE";
  if (start.starts_with("\xfe\xff")) return "UTF-16BE";
  if (start.find('\0') == start.npos) return {};
  std::size_t zeros[2] = {};
  for (std::size_t i = 0; i < start.size(); ++i) zeros[i % 2] += start[i] == 0;
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  if (more * 32 < start.size() || fewer * 4 > more) return {};
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

/// By iconv's name. Empty if uchardet cannot tell.
std::string likely_charset(std::string_view bytes) {
  const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
  uchardet_handle_data(detector.get(), bytes.data(), bytes.size());
  uchardet_data_end(detector.get());
  return uchardet_get_charset(detector.get());
}

}  // namespace

Utf8Stream::Utf8Stream(std::unique_ptr<InputStream> bytes, const std::string& charset)
    : bytes_(std::move(bytes)), converter_(nullptr, iconv_close) {
  if (!charset.empty()) convert_from(charset);
}

bool Utf8Stream::append_to(std::string& text) {
  if (ended_ && raw_.empty()) return false;
  const bool first = !std::exchange(started_, true);
  if (!ended_) {
    const std::size_t kept = raw_.size();
    const std::size_t wanted = first ? kFirstPiece : kPiece;
    raw_.resize(kept + wanted);
    raw_.resize(kept + bytes_->read_up_to(raw_.data() + kept, wanted));
    ended_ = raw_.size() < kept + wanted;
  }
  if (first) inspect_start();

  const std::size_t start = text.size();
  raw_.erase(0, converter_ ? convert(text) : pass_utf8(text));
  if (first && std::string_view(text).substr(start).starts_with(kMark)) {
    text.erase(start, kMark.size());
  }
  line_ += line_ends(std::string_view(text).substr(start));
  return true;
}

void Utf8Stream::inspect_start() {
  if (raw_.starts_with("PK\3\4") || raw_.starts_with("\xd0\xcf\x11\xe0")) {
    fail("{}: expected text, got a workbook or an archive; unpack it, or export it as CSV", name());
  }
  if (converter_) return;
  if (const std::string_view wide = wide_charset(raw_); !wide.empty()) {
    convert_from(std::string(wide));
    return;
  }
  if (raw_.starts_with(kMark)) charset_ = "UTF-8";
  const std::size_t controls = std::ranges::count_if(
      raw_, [](unsigned char byte) { return byte < '\t' || (byte > '\r' && byte < '\x1a'); });
  if (controls > 2 && controls * 20 > raw_.size()) {
    fail("{}: expected text, got binary data: \"{}\"", name(), printable(raw_, 16));
  }
}

void Utf8Stream::convert_from(const std::string& charset) {
  // What follows a slash would tell iconv to drop or replace characters.
  iconv_t converter = iconv_open("UTF-8", charset.substr(0, charset.find('/')).c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    fail("{}: this system cannot convert from \"{}\"; `iconv --list` names what it can", name(),
         printable(charset));
  }
  converter_.reset(converter);
  charset_ = charset;
}

// uchardet tells scripts apart well, but not the character sets of one script: it takes Spanish
// place names for ISO-8859-10, and some Russian for Greek. So Latin text is read as the usual
// Windows-1252, and for any other its answer is only a suggestion.
void Utf8Stream::choose_legacy_charset(std::size_t first_invalid) {
  const std::string_view before = std::string_view(raw_).substr(0, first_invalid);
  const std::size_t line_start = before.find_last_of("\r\n") + 1;
  const std::string likely = likely_charset(std::string_view(raw_).substr(line_start));
  if (std::ranges::find(kLatinCharsets, likely) == kLatinCharsets.end()) {
    const bool helps = !likely.empty() && likely != "UTF-8";
    fail_in(
        before, first_invalid,
        "is neither UTF-8 nor likely to be Windows-1252" + (helps ? ", but may be " + likely : ""));
  }
  convert_from("WINDOWS-1252");
  guessed_ = true;
}

std::size_t Utf8Stream::pass_utf8(std::string& text) {
  std::size_t at = 0;
  while ((at = ascii_end(raw_, at)) < raw_.size()) {
    utf8proc_int32_t character = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(&raw_[at]),
                         static_cast<utf8proc_ssize_t>(raw_.size() - at), &character);
    if (length > 0) {
      at += length;
      if (charset_.empty()) charset_ = "UTF-8";
    } else if (!ended_ && raw_.size() - at < kLongestCharacter) {
      break;
    } else if (charset_.empty()) {
      choose_legacy_charset(at);
      return convert(text);
    } else {
      fail_in(std::string_view(raw_).substr(0, at), at, "is not UTF-8, as the text before it is");
    }
  }
  text.append(raw_, 0, at);
  return at;
}

std::size_t Utf8Stream::convert(std::string& text) {
  const std::size_t start = text.size();
  text.resize(start + (raw_.size() + 1) * kLongestCharacter);
  char* in = raw_.data();
  char* out = text.data() + start;
  std::size_t in_left = raw_.size();
  std::size_t out_left = text.size() - start;
  errno = 0;
  iconv(converter_.get(), &in, &in_left, &out, &out_left);
  const bool continues = errno == E2BIG || (errno == EINVAL && !ended_);
  // Some character sets hold a letter back, in case an accent follows.
  if (ended_ && in_left == 0) iconv(converter_.get(), nullptr, nullptr, &out, &out_left);
  text.resize(text.size() - out_left);
  const std::size_t used = raw_.size() - in_left;
  if (in_left > 0 && !continues) {
    fail_in(std::string_view(text).substr(start), used,
            guessed_ ? "is neither UTF-8 nor Windows-1252" : "is not " + printable(charset_));
  }
  return used;
}

void Utf8Stream::fail_in(std::string_view text_before, std::size_t raw_offset,
                         std::string_view problem) const {
  fail("{}: line {}: \"{}\" {}; {}", name(), line_ + line_ends(text_before),
       printable(std::string_view(raw_).substr(raw_offset), 8), problem, kRemedy);
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 48;
  std::string shown = "\"";
  for (const unsigned char byte : text) {
    const bool starts_character = (byte & 0xc0) != 0x80;
    if (shown.size() > kLongest && starts_character) return shown + "...\"";
    if (byte < ' ' || byte == 0x7f) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += static_cast<char>(byte);
    }
  }
  return shown + '"';
}

}  // namespace surefit
