#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "report.h"
#include "surefit/data_options.h"
#include "surefit/model.h"

namespace surefit::cli {

struct ModelArguments {
  std::string path;  ///< For `train` it may be empty, to have a model chosen.
  std::string weights;
  std::string dtype_policy;  ///< If empty, the file's.
};

struct DataArguments {
  std::string path;
  DataOptions options;  ///< Without `text`, which follows from the model and these two.
  std::optional<std::int64_t> vocabulary_size;
  std::optional<std::int64_t> text_length;
};

struct TrainArguments {
  ModelArguments model;
  DataArguments data;
  std::string word_vectors;
  bool relearn = false;
  bool head_only = false;
  bool scales_labels = true;
  std::string test;
  std::optional<std::string> optimizer;
  std::optional<double> learning_rate;
  std::optional<std::int64_t> accumulation_steps;
  std::optional<std::string> loss;
  std::optional<std::uint64_t> seed;
  std::string out;
  FitOptions fit;
  std::vector<std::string> metrics;
  std::vector<std::string> class_weights;  ///< "balanced", or each as "CLASS=WEIGHT".
  bool early_stopping = false;             ///< Also set by the two below.
  std::optional<std::int64_t> patience;
  std::string monitor;
  bool random_split = false;
  /// Whether these flags were given, for some kinds of run have defaults of their own.
  bool has_epochs = false;
  bool has_batch_size = false;
  bool has_validation_split = false;
};

/// The defaults of --early-stopping, where the kind of run has none of its own.
constexpr std::int64_t kStoppingEpochs = 100;
constexpr std::int64_t kStoppingPatience = 10;

constexpr std::int64_t kShortProfileEpochs = 3;
constexpr double kShortProfileSeconds = 5;

struct ProfileArguments {
  TrainArguments training;
  std::string timeline;
};

struct InferenceArguments {
  ModelArguments model;
  DataArguments data;
  std::optional<std::string> loss;   ///< For `evaluate`.
  std::vector<std::string> metrics;  ///< For `evaluate`.
  std::string out;                   ///< For `predict`.
  InferenceOptions options;
};

struct DoctorArguments {
  std::string python;
  std::string snapshot;
  std::string from;
  std::string workload;
  bool frameworks = false;
  bool no_live = false;
};

void train(const TrainArguments& arguments, Report& report);
void profile(const ProfileArguments& arguments, Report& report);
void compare(const std::string& first, const std::string& second, Report& report);
void evaluate(const InferenceArguments& arguments, Report& report);
void predict(const InferenceArguments& arguments, Report& report);
void summary(const std::string& model_path, Report& report);
void export_model(const std::string& model_path, const std::string& out, Report& report);
void devices(Report& report);
void diagnose(const DoctorArguments& arguments, Report& report);

/// Turns this process into Python's `surefit run`. Returns an exit status only if it cannot.
int run_script(const std::vector<std::string>& arguments);

/// The command line is not one that `surefit` takes.
class UsageError : public InputError {
 public:
  using InputError::InputError;
};

using Command = std::function<void(Report&)>;

/// What the arguments ask for. Empty if that was the help or the version, which is then printed.
Command parse_arguments(int argc, const char* const* argv);

}  // namespace surefit::cli
