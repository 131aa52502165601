#include "keras/checkpoint_data.h"

#include <zlib.h>

#include <algorithm>

#include "core/tensor_impl.h"
#include "nn/model.h"

namespace surefit {
namespace {

constexpr const char* kAllSamples = " data, all samples";
constexpr const char* kAllClasses = " data, all classes";
/// Reading more than this would delay every restart by minutes.
constexpr std::uint64_t kMostBytesToRead = std::uint64_t{16} << 30;

uLong add_bytes(uLong sum, const void* bytes, std::size_t size) {
  return size == 0 ? sum : crc32_z(sum, static_cast<const Bytef*>(bytes), size);
}

uLong checksum_of_samples(const Reader& reader, const Poll& poll) {
  constexpr std::int64_t kBlock = 64;
  const std::vector<TensorType> types = reader.types();
  std::vector<uLong> sums(ceil_div(reader.size(), kBlock));
  const auto sum_block = [&](std::int64_t block) {
    std::vector<std::vector<std::byte>> arrays;
    std::vector<std::byte*> destinations;
    for (const TensorType& type : types)
      destinations.push_back(arrays.emplace_back(type.bytes()).data());
    for (std::int64_t i = block * kBlock; i < std::min((block + 1) * kBlock, reader.size()); ++i) {
      reader.read(i, destinations);
      for (const auto& array : arrays)
        sums[block] = add_bytes(sums[block], array.data(), array.size());
    }
  };
  WorkerPool().run(std::ssize(sums), sum_block, poll);
  return add_bytes(0, sums.data(), sums.size() * sizeof(uLong));
}

uLong checksum_of_classes(const Reader& reader) {
  uLong sum = 0;
  for (std::int64_t i = 0; i < reader.size(); ++i) {
    const std::int32_t number = reader.known_class(i).value_or(-1);
    sum = add_bytes(sum, &number, sizeof number);
  }
  return sum;
}

}  // namespace

void add_checksums(RunFacts& facts, const std::string& phase, const DatasetImpl& data,
                   const Poll& poll) {
  const Tensors held = data.held();
  if (held.empty() && data.bytes() > kMostBytesToRead) {
    facts[phase + kAllClasses] = fmt::format("checksum {:08x}", checksum_of_classes(*data.reader));
    return;
  }
  const auto reader = held.empty() ? data.reader : make_memory_reader(held);
  facts[phase + kAllSamples] = fmt::format("checksum {:08x}", checksum_of_samples(*reader, poll));
}

bool is_checksum(const std::string& fact) {
  return fact.ends_with(kAllSamples) || fact.ends_with(kAllClasses);
}

bool covers_all_samples(const RunFacts& saved, const RunFacts& present) {
  return std::ranges::all_of(present, [&](const auto& fact) {
    const std::string& name = fact.first;
    return !is_checksum(name) || (name.ends_with(kAllSamples) && saved.contains(name));
  });
}

std::string checksum_of_given_weights(const Model& model) {
  const std::vector<bool> given = ModelImpl::of(model).assigned_weights();
  if (std::ranges::count(given, true) == 0) return {};
  const Variables weights = model.weights();
  uLong sum = 0;
  for (std::uint64_t i = 0; i < weights.size(); ++i) {
    if (!given[i]) continue;
    const Tensor values = transfer(weights[i], Device::cpu());
    sum = add_bytes(add_bytes(sum, &i, sizeof i), values.data(), type_of(values).bytes());
  }
  return fmt::format("{:08x}", sum);
}

}  // namespace surefit
