// Packages, read as text. None of their code runs.

#include <algorithm>
#include <cctype>

#include "doctor/probes/python.h"

namespace surefit::doctor {
namespace {

/// A name is of interest if it is one of these, or starts with one and a hyphen.
constexpr std::string_view kFamilies =
    "tensorflow tf intel-tensorflow keras torch torchvision torchaudio pytorch cpuonly jax jaxlib "
    "nvidia cuda cudatoolkit cudnn nccl tensorrt triton cupy numba onnxruntime xformers flash-attn "
    "bitsandbytes deepspeed vllm mxnet paddlepaddle numpy protobuf ml-dtypes h5py surefit";
/// The distributions that install the folder `tensorflow`.
constexpr std::string_view kTensorFlows =
    "tensorflow tensorflow-cpu tensorflow-gpu tensorflow-rocm tensorflow-aarch64 "
    "tensorflow-cpu-aws intel-tensorflow tf-nightly tf-nightly-cpu tf-nightly-gpu";

std::string normal_name(std::string name) {
  for (char& letter : name)
    letter = letter == '_' || letter == '.' ? '-' : static_cast<char>(std::tolower(letter));
  return name;
}

bool is_relevant(const std::string& name) {
  static const Words families = split_at(kFamilies, " ");
  return std::ranges::any_of(families, [&](const std::string& family) {
    return name == family || name.starts_with(family + "-");
  });
}

Package* package_named(std::vector<Package>& packages, const std::string& name) {
  const auto found = std::ranges::find(packages, name, &Package::name);
  return found == packages.end() ? nullptr : &*found;
}

/// The Python literal after the first whole `name`, as in `name = 'x'`, `name: T = None`,
/// `('name', [1, 2])` or `"name": "x"`: its words, without quotes. None has no words.
std::optional<Words> literal_after(const std::string& text, const std::string& name) {
  for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + 1)) {
    std::size_t value = at + name.size();
    if (at == 0 || text[at - 1] == '\n') {
      if (text.find_first_of(" :=", value) != value) continue;
      value = text.find('=', value);
    } else if (at >= 2 && text.compare(at - 2, 2, "('") == 0 && text[value] == '\'') {
      value = text.find(',', value);
    } else if (text[at - 1] == '"' && text.compare(value, 2, "\":") == 0) {
      ++value;
    } else {
      continue;
    }
    if (value != std::string::npos) value = text.find_first_not_of(' ', value + 1);
    if (value == std::string::npos) break;
    const std::size_t end = text.find_first_of(text[value] == '[' ? "]" : ",)\n", value);
    const Words words = split_at(text.substr(value, end - value), "[,'\"");
    return words == Words{"None"} ? Words() : words;
  }
  return std::nullopt;
}

Text word_after(const std::string& text, const std::string& name) {
  const Words words = literal_after(text, name).value_or(Words());
  return words.empty() ? Text() : words[0];
}

void read_tensorflow_build(const Host& host, const Path& site, Package& package) {
  Text info = host.read(site / "tensorflow/python/platform/build_info.py");
  if (!info) info = host.read(site / "tensorflow_core/python/platform/build_info.py");
  if (!info) return;
  if (const Text cuda = word_after(*info, "is_cuda_build")) package.gpu_build = cuda == "True";
  if (package.gpu_build == false) return;
  package.cuda = word_after(*info, "cuda_version");
  if (!package.cuda) package.cuda = word_after(*info, "cuda_version_number");
  package.cudnn = word_after(*info, "cudnn_version");
  if (!package.cudnn) package.cudnn = word_after(*info, "cudnn_version_number");
  for (const std::string& target :
       literal_after(*info, "cuda_compute_capabilities").value_or(Words())) {
    // TensorFlow's "compute_80" stands for a cubin as well as PTX.
    if (target.starts_with("compute_")) package.architectures.push_back("sm_" + target.substr(8));
    package.architectures.push_back(target);
  }
}

void read_torch_build(const Host& host, const Path& site, Package& package) {
  const std::string facts = host.read(site / "torch/version.py").value_or("");
  // PyPI's records leave out the "+cu130" that this has.
  if (const Text version = word_after(facts, "__version__")) package.version = version;
  package.cuda = word_after(facts, "cuda");
  package.rocm = word_after(facts, "hip");
  if (literal_after(facts, "cuda")) package.gpu_build = package.cuda.has_value();
  if (!package.cuda) return;
  const std::string config = host.read(site / "torch/include/ATen/cuda/CUDAConfig.h").value_or("");
  // Such as "-gencode;arch=compute_90,code=sm_90;-gencode;arch=compute_90,code=compute_90".
  const std::string flags = value_of(config, "#define NVCC_FLAGS_EXTRA").value_or("");
  for (std::string word : split_at(flags, ";, []\\\"")) {
    if (word.starts_with("code=")) word.erase(0, 5);
    if (word.starts_with("sm_") || word.starts_with("compute_"))
      package.architectures.push_back(word);
  }
}

/// CUDA is in a plugin, or before 0.4.30 in jaxlib itself.
void read_jaxlib_build(const Host& host, const std::vector<Path>& sites, Package& package) {
  const std::string version = package.version.value_or("");
  const Path folder = Path(package.dir.value()) / "jaxlib";
  package.gpu_build = contains(version, "+cuda") || !host.list(folder / "cuda", "_").empty();
  if (const std::size_t local = version.find("+cuda"); local != std::string::npos)
    package.cuda = version.substr(local + 5, 2);
  for (const Path& site : sites) {
    if (!host.list(site / "jax_plugins", "xla_cuda").empty()) package.gpu_build = true;
  }
}

void read_build(const Host& host, const std::vector<Path>& sites, Package& package) {
  const std::string name = package.name.value();
  if (std::ranges::count(split_at(kTensorFlows, " "), name) > 0) {
    read_tensorflow_build(host, package.dir.value(), package);
  } else if (name == "torch") {
    read_torch_build(host, package.dir.value(), package);
  } else if (name == "jaxlib") {
    read_jaxlib_build(host, sites, package);
  } else if (name.starts_with("jax-cuda")) {
    package.gpu_build = true;
    package.cuda = name.substr(8, 2);
  }
}

/// From `name-1.0.dist-info`, or `name-1.0.egg-info`, which may be a folder or a file.
Package read_record(const Host& host, const Path& record, const std::string& name) {
  Text metadata = host.read(record / "METADATA", 1 << 17);
  if (!metadata) metadata = host.read(record / "PKG-INFO", 1 << 17);
  if (!metadata) metadata = host.read(record, 1 << 17);
  const std::string headers = metadata ? metadata->substr(0, metadata->find("\n\n")) : "";
  Package package{.name = name,
                  .version = value_of(headers, "Version"),
                  .installer = host.line(record / "INSTALLER"),
                  .dir = record.parent_path()};
  for (const std::string& line : split_at(headers, "\n")) {
    const std::string needed = value_of(line, "Requires-Dist").value_or("");
    // A requirement by address may carry a password.
    if (is_relevant(normal_name(needed.substr(0, needed.find_first_of(" <>=!~[(;")))) &&
        !contains(needed, "@")) {
      package.requirements.push_back(needed);
    }
  }
  return package;
}

void add_pip_records(const Host& host, const Path& site, std::vector<Package>& packages) {
  for (const Path& record : host.list(site)) {
    if (record.extension() != ".dist-info" && record.extension() != ".egg-info") continue;
    const std::string stem = record.stem();
    const std::string name = normal_name(stem.substr(0, stem.find('-')));
    // Python imports the first copy on its path.
    if (!is_relevant(name) || package_named(packages, name) != nullptr) continue;
    if (Package package = read_record(host, record, name); package.version)
      packages.push_back(std::move(package));
  }
}

/// The name alone: the address may hold a token.
Text channel_in(const std::string& record) {
  Words parts = split_at(word_after(record, "channel").value_or(""), "/");
  if (!parts.empty() && (parts.back() == "noarch" || parts.back().starts_with("linux-")))
    parts.pop_back();
  return parts.empty() || contains(parts.back(), "@") ? Text() : parts.back();
}

/// conda-meta has a `name-version-build.json` for each package, Python's or not.
void add_conda_records(const Host& host, const Path& site, std::vector<Package>& packages) {
  const Path prefix = site.parent_path().parent_path().parent_path();
  for (const Path& record : host.list(prefix / "conda-meta")) {
    const Words parts = split_at(record.stem().native(), "-");
    if (record.extension() != ".json" || parts.size() < 3) continue;
    const std::string& version = parts[parts.size() - 2];
    std::string name = record.stem();
    name = normal_name(name.substr(0, name.size() - version.size() - parts.back().size() - 2));
    // These only choose or split up the package that has the plain name.
    const bool is_part =
        name.ends_with("-cpu") || name.ends_with("-gpu") || name.ends_with("-base");
    if (!is_relevant(name) || is_part) continue;

    Package* package = package_named(packages, name == "pytorch" ? "torch" : name);
    if (package == nullptr) {
      package = &packages.emplace_back(Package{.name = name, .version = version, .dir = site});
    } else if (package->dir != site.native() || (package->installer.value_or("conda") != "conda" &&
                                                 !package->installer.value().empty())) {
      continue;  // pip has installed over it, or in front of it.
    }
    package->installer = "conda";
    package->build = parts.back();
    package->index = channel_in(host.read(record, 1 << 14).value_or(""));
  }
}

}  // namespace

std::vector<Package> find_packages(const Host& host, const std::vector<Path>& sites) {
  std::vector<Package> packages;
  for (const Path& site : sites) {
    add_pip_records(host, site, packages);
    add_conda_records(host, site, packages);
  }
  for (Package& package : packages) read_build(host, sites, package);
  return packages;
}

}  // namespace surefit::doctor
