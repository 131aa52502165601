#include "keras/format/archive.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "core/os/machine.h"
#include "core/os/memory.h"
#include "io/array.h"
#include "io/atomic_file.h"
#include "io/encoding_file.h"
#include "io/input_summary.h"
#include "keras/format/weight_decay.h"
#include "keras/format/write_model.h"
#include "keras/format/write_training.h"
#include "nn/model.h"

namespace surefit {
namespace keras {
namespace {

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.weights.h5";
/// The release whose format is written.
constexpr std::string_view kKerasVersion = "3.15.1";

std::unique_ptr<InputStream> open_member(const std::string& path, const std::string& member) {
  const std::vector<std::string> names = zip_members(path);
  if (std::ranges::find(names, member) != names.end()) return open_zip_member(path, member);
  std::string listed;
  for (const std::string& name : names) listed += (listed.empty() ? "" : ", ") + name;
  fail("{}: expected a .keras archive with {}, but it holds {}", path, member,
       listed.empty() ? "nothing" : printable(listed, 200));
}

struct WeightsFile {
  std::string image;
  std::string name;
};

WeightsFile weights_file(const std::string& path) {
  const auto stream = is_zip(path) ? open_member(path, kWeights) : open_file(path);
  // The bytes, the library's copy of them and the tensors are in memory together.
  return {stream->read_rest(os::physical_memory() / 3), stream->name()};
}

/// A checkpoint of a model that JSON cannot describe has none.
std::optional<Json> config_if_any(const std::string& path) {
  if (!is_zip(path) || std::ranges::count(zip_members(path), kConfig) == 0) return std::nullopt;
  return read_archive_config(path);
}

SavedWeights read_weights_for(const Model& model, const std::string& path, bool with_optimizer) {
  const auto [image, name] = weights_file(path);
  SavedWeights saved(image, name);
  saved.find_order_for(model, with_optimizer, image, [&] { return config_if_any(path); });
  return saved;
}

}  // namespace

ZipMember config_member(const Model& model) {
  JsonMembers members = model_members(model);
  if (const auto& setup = ModelImpl::of(model).setup) {
    members.emplace_back("compile_config", compile_config_json(*setup));
  }
  return {kConfig, json_object(members)};
}

ZipMember weights_member(const Model& model) { return {kWeights, write_weights(model)}; }

ZipMember metadata_member() {
  const std::tm local = os::local_time();
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%Y-%m-%d@%H:%M:%S", &local);
  return {"metadata.json", json_object({{"keras_version", json_string(kKerasVersion)},
                                        {"date_saved", json_string(date.data())}})};
}

void add_encoding_member(std::vector<ZipMember>& members, const Model& model) {
  if (const SharedEncoding& encoding = ModelImpl::of(model).encoding) {
    members.push_back({kEncodingMember, encoding_json(*encoding)});
  }
  if (const auto& summary = ModelImpl::of(model).input_summary) {
    members.push_back({kInputSummaryMember, input_summary_json(*summary)});
  }
}

Json read_archive_config(const std::string& path) {
  const auto stream = open_member(path, kConfig);
  return Json::parse(stream->read_rest(kMaxJsonBytes), stream->name());
}

SavedWeights read_weights(const std::string& path) {
  const auto [image, name] = weights_file(path);
  return {image, name};
}

void require_extension(const std::string& path, std::string_view extension) {
  if (path.ends_with(extension)) return;
  fail("{}: expected a name that ends in {}, or Keras could not load the file", path, extension);
}

}  // namespace keras

void Model::save(const std::string& path) const {
  const auto locked = ModelImpl::of(*this).lock();
  keras::require_extension(path, ".keras");
  std::vector<ZipMember> members;
  members.push_back(keras::weights_member(*this));  // First, as it says if the model is not built.
  members.push_back(keras::config_member(*this));
  members.push_back(keras::metadata_member());
  keras::add_encoding_member(members, *this);
  keras::add_weight_decay_member(members, *this);
  write_zip(path, members);
}

void Model::save_weights(const std::string& path) const {
  const auto locked = ModelImpl::of(*this).lock();
  keras::require_extension(path, ".weights.h5");
  AtomicFile file(path);
  file.write(keras::write_weights(*this));
  file.commit();
}

void Model::load_weights(const std::string& path, const LoadOptions& options) const {
  const auto locked = ModelImpl::of(*this).lock();
  const keras::SavedWeights saved = keras::read_weights_for(*this, path, options.optimizer);
  const SharedEncoding learnt = read_saved_encoding(path);
  const auto summary = read_saved_input_summary(path);
  if (options.optimizer) {
    saved.load_all(*this);
  } else {
    saved.load_layers(*this);
  }
  if (learnt) ModelImpl::of(*this).encoding = learnt;
  ModelImpl::of(*this).input_summary = summary;
  ModelImpl::of(*this).memory = nullptr;
}

}  // namespace surefit
