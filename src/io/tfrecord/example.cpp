#include "io/tfrecord/example.h"

#include <algorithm>

#include "core/errors.h"
#include "io/bytes.h"

// The messages, with their fields' numbers:
//   Example  {1: Features}
//   Features {1: repeated {1: name, 2: Feature}}
//   Feature  {one of 1: list of strings, 2: list of floats, 3: list of int64}
//   a list   {1: repeated value}, whose numbers may be packed into one field

namespace surefit {
namespace {

[[noreturn]] void not_an_example(std::string_view why) {
  fail("expected a tf.Example, but {}", why);
}

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  not_an_example("a number has no end");
}

// A field in Protocol Buffers' wire format.
struct WireField {
  enum Type { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

  // Takes it from the front of `message`.
  explicit WireField(std::string_view& message) {
    const std::uint64_t key = take_varint(message);
    number = key >> 3;
    type = key & 7;
    std::uint64_t size = 0;
    if (type == kVarint) {
      std::string_view rest = message;
      take_varint(rest);
      size = message.size() - rest.size();
    } else if (type == kDelimited) {
      size = take_varint(message);
    } else if (type == kFixed32 || type == kFixed64) {
      size = type == kFixed32 ? 4 : 8;
    } else {
      not_an_example("a field has an unknown type");
    }
    if (size > message.size()) not_an_example("a field runs past the end of its message");
    bytes = message.substr(0, size);
    message.remove_prefix(size);
  }

  std::uint64_t number, type;
  std::string_view bytes;
};

// Visits the fields numbered 1 to `last`, which are delimited or of the type `other`.
template <class Visit>
void for_fields(std::string_view message, std::uint64_t last, const Visit& visit,
                WireField::Type other = WireField::kDelimited) {
  while (!message.empty()) {
    const WireField field(message);
    if (field.number == 0) not_an_example("a field has the number 0");
    if (field.number > last) continue;
    if (field.type != WireField::kDelimited && field.type != other) {
      not_an_example("a field has the wrong type");
    }
    visit(field.number, field.bytes);
  }
}

// An unpacked number is stored just as a packed run of one is.
void read_list(std::uint64_t kind, std::string_view list, Feature& feature) {
  const auto add_string = [&](auto, std::string_view bytes) { feature.strings.push_back(bytes); };
  const auto add_floats = [&](auto, std::string_view bytes) {
    if (bytes.size() % 4 != 0) not_an_example("a list of floats ends within one");
    for (std::size_t i = 0; i < bytes.size(); i += 4) {
      feature.floats.push_back(load_number<float>(&bytes[i]));
    }
  };
  const auto add_integers = [&](auto, std::string_view bytes) {
    while (!bytes.empty())
      feature.integers.push_back(static_cast<std::int64_t>(take_varint(bytes)));
  };
  // A list of another kind replaces what came before; one of the same kind extends it.
  if (kind != 1) feature.strings.clear();
  if (kind != 2) feature.floats.clear();
  if (kind != 3) feature.integers.clear();
  if (kind == 1) for_fields(list, 1, add_string);
  if (kind == 2) for_fields(list, 1, add_floats, WireField::kFixed32);
  if (kind == 3) for_fields(list, 1, add_integers, WireField::kVarint);
}

Feature read_feature(std::string_view entry) {
  Feature feature;
  for_fields(entry, 2, [&](std::uint64_t number, std::string_view bytes) {
    if (number == 1) {
      feature.name = bytes;
    } else {
      for_fields(bytes, 3, [&](auto kind, auto list) { read_list(kind, list, feature); });
    }
  });
  return feature;
}

}  // namespace

std::string Feature::text() const {
  if (!strings.empty()) return std::string(strings[0]);
  if (!integers.empty()) return std::to_string(integers[0]);
  return fmt::format("{}", floats[0] == 0 ? 0.0F : floats[0]);  // Never "-0".
}

Example::Example(std::string_view bytes) {
  for_fields(bytes, 2, [&](std::uint64_t number, std::string_view features) {
    if (number == 2) not_an_example("this is a tf.SequenceExample, which is not read");
    for_fields(features, 1, [&](auto, std::string_view entry) {
      if (features_.size() == kMaxFeatures) fail("expected at most {} features", kMaxFeatures);
      features_.push_back(read_feature(entry));
    });
  });
  // Of features with one name, the last counts.
  std::reverse(features_.begin(), features_.end());
  std::stable_sort(features_.begin(), features_.end(),
                   [](const Feature& a, const Feature& b) { return a.name < b.name; });
  features_.erase(std::unique(features_.begin(), features_.end(),
                              [](const Feature& a, const Feature& b) { return a.name == b.name; }),
                  features_.end());
  std::erase_if(features_, [](const Feature& feature) { return feature.size() == 0; });
}

const Feature* Example::find(std::string_view name) const {
  const auto found =
      std::partition_point(features_.begin(), features_.end(),
                           [&](const Feature& feature) { return feature.name < name; });
  return found != features_.end() && found->name == name ? &*found : nullptr;
}

}  // namespace surefit
