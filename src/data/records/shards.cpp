#include "data/records/shards.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "io/stream.h"

namespace surefit {
namespace {

// A set may have more shards than a process may have open files.
constexpr std::size_t kShardsKeptOpen = 64;

}  // namespace

Shards::Shards(const std::vector<std::string>& paths, OnBadSample on_bad_sample,
               std::vector<Finding>& findings) {
  std::shared_ptr<RandomAccessFile> unpacked;
  for (const std::string& path : paths) {
    std::error_code error;
    Shard& shard = shards_.emplace_back(Shard{std::filesystem::absolute(path, error)});
    // A length can look like gzip's signature.
    const bool plain = starts_as_record(first_bytes(path, kRecordHeaderBytes));
    if (const auto stream = open_file(path); plain || stream->is_plain_file()) {
      shard.file = std::make_shared<RandomAccessFile>(path);
      shard.starts = {0};
    } else {
      if (!unpacked)
        unpacked = std::make_shared<RandomAccessFile>(RandomAccessFile::temporary(path));
      shard.file = unpacked;
      shard.starts = {unpacked->size()};
      unpacked->append(*stream);
    }
    shard.stamp = shard.file->stamp();
    find_records(shard, on_bad_sample, findings);
    firsts_.push_back(firsts_.back() + std::ssize(shard.starts) - 1);
    if (shards_.size() > kShardsKeptOpen && shard.file != unpacked) shard.file = nullptr;
  }
}

void Shards::find_records(Shard& shard, OnBadSample on_bad_sample, std::vector<Finding>& findings) {
  const std::uint64_t end = shard.file->size();
  for (std::uint64_t start = shard.starts[0]; start < end; shard.starts.push_back(start)) {
    std::array<char, kRecordHeaderBytes> header{};
    const std::size_t size = std::min<std::uint64_t>(header.size(), end - start);
    shard.file->read(start, header.data(), size);
    try {
      start += record_size({header.data(), size}, end - start);
    } catch (const InputError& error) {
      const std::string problem =
          fmt::format("{}: record {}, at byte {}: {}", shard.path, shard.starts.size(),
                      start - shard.starts[0], error.what());
      if (on_bad_sample != OnBadSample::Skip) throw InputError(problem);
      findings.push_back({"records-lost", Severity::Warning,
                          fmt::format("{}; skipped the last {} bytes", problem, end - start),
                          "Fetch or write the file again."});
      break;
    }
  }
  shard.starts.shrink_to_fit();
}

std::pair<const Shards::Shard&, std::int64_t> Shards::locate(std::int64_t record) const {
  const auto first = std::upper_bound(firsts_.begin(), firsts_.end(), record) - 1;
  return {shards_[first - firsts_.begin()], record - *first};
}

std::string Shards::read(std::int64_t record) const {
  const auto [shard, i] = locate(record);
  std::string bytes(shard.starts[i + 1] - shard.starts[i], '\0');
  const auto file = shard.file ? shard.file : std::make_shared<RandomAccessFile>(shard.path);
  require_unchanged(shard.path, shard.stamp, file->stamp());
  file->read(shard.starts[i], bytes.data(), bytes.size());
  return bytes;
}

std::string Shards::origin(std::int64_t record) const {
  const auto [shard, i] = locate(record);
  return fmt::format("{}:{}", std::filesystem::path(shard.path).filename().string(), i + 1);
}

std::string Shards::location(std::int64_t record) const {
  const auto [shard, i] = locate(record);
  return fmt::format("{}: record {}", shard.path, i + 1);
}

}  // namespace surefit
