#include "io/tfrecord/example.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "core/errors.h"

// The messages, with their fields' numbers:
//   Example  {1: Features}
//   Features {1: repeated {1: name, 2: Feature}}
//   Feature  {one of 1: list of strings, 2: list of floats, 3: list of int64}
//   a list   {1: repeated value}, whose numbers may be packed into one field

namespace surefit {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

enum ListKind : protozero::pbf_tag_type { kStrings = 1, kFloats = 2, kIntegers = 3 };

[[noreturn]] void not_an_example(std::string_view why) {
  fail("expected a tf.Example, but {}", why);
}

// protozero leaves it to its caller to check the type of a field.
pbf_reader& delimited(pbf_reader& field) {
  if (!field.has_wire_type(pbf_wire_type::length_delimited)) {
    not_an_example("a field has the wrong type");
  }
  return field;
}

std::string_view take_bytes(pbf_reader& field) {
  const protozero::data_view bytes = delimited(field).get_view();
  return {bytes.data(), bytes.size()};
}

void read_list(ListKind kind, pbf_reader list, Feature& feature) {
  // A list of another kind replaces what came before; one of the same kind extends it.
  if (kind != kStrings) feature.strings.clear();
  if (kind != kFloats) feature.floats.clear();
  if (kind != kIntegers) feature.integers.clear();
  while (list.next(1)) {
    if (kind == kStrings) {
      feature.strings.push_back(take_bytes(list));
    } else if (kind == kFloats && list.has_wire_type(pbf_wire_type::fixed32)) {
      feature.floats.push_back(list.get_float());
    } else if (kind == kFloats) {
      const auto packed = delimited(list).get_packed_float();
      feature.floats.insert(feature.floats.end(), packed.begin(), packed.end());
    } else if (list.has_wire_type(pbf_wire_type::varint)) {
      feature.integers.push_back(list.get_int64());
    } else {
      for (const std::int64_t number : delimited(list).get_packed_int64()) {
        feature.integers.push_back(number);
      }
    }
  }
}

void read_lists(pbf_reader lists, Feature& feature) {
  while (lists.next()) {
    if (lists.tag() > kIntegers) {
      lists.skip();
      continue;
    }
    const auto kind = static_cast<ListKind>(lists.tag());
    read_list(kind, delimited(lists).get_message(), feature);
  }
}

Feature read_feature(pbf_reader entry) {
  Feature feature;
  while (entry.next()) {
    switch (entry.tag()) {
      case 1: feature.name = take_bytes(entry); break;
      case 2: read_lists(delimited(entry).get_message(), feature); break;
      default: entry.skip();
    }
  }
  return feature;
}

std::vector<Feature> read_features(pbf_reader example) {
  std::vector<Feature> features;
  while (example.next()) {
    if (example.tag() == 2) not_an_example("this is a tf.SequenceExample, which is not read");
    if (example.tag() != 1) {
      example.skip();
      continue;
    }
    for (pbf_reader entries = delimited(example).get_message(); entries.next(1);) {
      if (features.size() == kMaxFeatures) fail("expected at most {} features", kMaxFeatures);
      features.push_back(read_feature(delimited(entries).get_message()));
    }
  }
  return features;
}

}  // namespace

std::string Feature::text() const {
  if (!strings.empty()) return std::string(strings[0]);
  if (!integers.empty()) return std::to_string(integers[0]);
  return fmt::format("{}", floats[0] == 0 ? 0.0F : floats[0]);  // Never "-0".
}

Example::Example(std::string_view bytes) {
  try {
    features_ = read_features({bytes.data(), bytes.size()});
  } catch (const protozero::end_of_buffer_exception&) {
    not_an_example("a field runs past the end of its message");
  } catch (const protozero::exception& error) {
    not_an_example(fmt::format("it is not a protocol buffer ({})", error.what()));
  }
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
