#include "data/text/string_index.h"

namespace surefit {

StringIndex::StringIndex(const std::vector<std::string>& strings) {
  for (const std::string& text : strings) append(text);
}

std::int32_t StringIndex::append(std::string_view text) {
  const std::int32_t number = size();
  bytes_ += text;
  starts_.push_back(bytes_.size());
  if (std::size_t{2} * size() > slots_.size()) {
    slots_.assign(slots_.size() * 2, {});
    for (std::int32_t earlier = 0; earlier < number; ++earlier) add_to_table(earlier);
  }
  add_to_table(number);
  return number;
}

void StringIndex::add_to_table(std::int32_t number) {
  const std::string_view text = (*this)[number];
  const std::uint64_t text_key = key(text);
  Slot& slot = slots_[probe(text, text_key)];
  if (slot.number < 0) slot = {text_key, static_cast<std::uint32_t>(text.size()), number};
}

}  // namespace surefit
