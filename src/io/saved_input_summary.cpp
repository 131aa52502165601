// Apart from the parser, which is fuzzed without the ZIP library.

#include <algorithm>

#include "io/input_summary.h"
#include "io/json.h"
#include "io/zip.h"

namespace surefit {

std::shared_ptr<const InputSummary> read_saved_input_summary(const std::string& path) {
  if (!is_zip(path) || std::ranges::count(zip_members(path), kInputSummaryMember) == 0)
    return nullptr;
  const auto stream = open_zip_member(path, kInputSummaryMember);
  return std::make_shared<InputSummary>(
      parse_input_summary(stream->read_rest(kMaxJsonBytes), stream->name()));
}

}  // namespace surefit
