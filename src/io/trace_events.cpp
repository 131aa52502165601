#include "io/trace_events.h"

#include "io/json.h"

namespace surefit {

TraceWriter::TraceWriter(std::string path)
    : file_(std::move(path)),
      pending_(R"({"displayTimeUnit":"ns","traceEvents":[)"
               "\n"
               R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"Surefit"}})") {}

int TraceWriter::add_track(std::string_view name) {
  pending_ += ",\n";
  pending_ +=
      fmt::format(R"({{"ph":"M","pid":1,"tid":{},"name":"thread_name","args":{{"name":{}}}}})",
                  ++tracks_, json_string(name));
  return tracks_;
}

void TraceWriter::add_slice(int track, std::string_view name, std::int64_t start, std::int64_t end,
                            std::string_view arguments) {
  constexpr std::size_t kChunk = std::size_t{1} << 20;
  const std::int64_t length = end - start;
  pending_ += ",\n";
  pending_ += fmt::format(  // The format's unit is the microsecond.
      R"({{"ph":"X","pid":1,"tid":{},"ts":{}.{:03},"dur":{}.{:03},"name":{},"args":{}}})", track,
      start / 1000, start % 1000, length / 1000, length % 1000, name, arguments);
  if (pending_.size() >= kChunk) file_.write(std::exchange(pending_, {}));
}

void TraceWriter::commit() {
  file_.write(pending_ + "\n]}\n");
  file_.commit();
}

}  // namespace surefit
