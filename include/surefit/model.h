#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "surefit/callbacks.h"
#include "surefit/history.h"
#include "surefit/layers.h"
#include "surefit/losses.h"
#include "surefit/metrics.h"
#include "surefit/optimizers.h"

namespace surefit {

class Dataset;
struct Encoding;
class ModelImpl;

/// How one output of a model is scored.
struct OutputSetup {
  Loss loss{};  ///< By default that of the TrainingSetup. With neither, the output adds no loss.
  double loss_weight = 1;
  std::vector<Metric> metrics{};
  std::vector<Metric> weighted_metrics{};
};

/// What `Model::compile` takes.
struct TrainingSetup {
  Optimizer optimizer = "adam";
  Loss loss{};  ///< For every output that has none of its own. Its reduction cannot be None.
  /// For a model with one output. Only the weighted ones heed sample and class weights.
  std::vector<Metric> metrics{};
  std::vector<Metric> weighted_metrics{};
  std::vector<OutputSetup> outputs{};  ///< None, or one for each output in order.
};

/// One tensor, or a list with one for each input or output of a model.
struct Arrays : Tensors {
  Arrays() = default;
  Arrays(const Tensor& only) : Tensors{only} {}       // NOLINT(*-explicit-*)
  Arrays(Tensors list) : Tensors(std::move(list)) {}  // NOLINT(*-explicit-*)
  Arrays(std::initializer_list<Tensor> list) : Tensors(list) {}
};

struct ValidationData {
  Arrays x;
  Arrays y;
  Arrays sample_weight{};
};

struct FitOptions {
  std::int64_t epochs = 1;
  std::int64_t batch_size = 32;  ///< An epoch's last batch may be shorter.
  /// The first floor(rows * (1 - split)) rows train and the rest validate, before any shuffling.
  /// A Dataset is divided by `Dataset::split`.
  double validation_split = 0;
  std::optional<ValidationData> validation_data{};  ///< Instead of `validation_split`.
  /// Scales the loss of each row, or of each step if it is [rows, steps]. One array serves all
  /// outputs; in a list, an undefined tensor leaves its output unweighted.
  Arrays sample_weight{};
  /// Scales the training loss by the label's class, 1 for those left out. Validation ignores it.
  std::map<std::int64_t, double> class_weight{};
  bool shuffle = true;
  /// Fixes the order of the rows in every epoch. By default `random::next_seed()`.
  std::optional<std::uint64_t> seed{};
  /// "auto", "cpu", "gpu" or "gpu:N". By default SUREFIT_DEVICE, and failing that "auto".
  /// A GPU that is asked for and not usable throws DeviceError.
  std::string device{};
  bool tf32 = true;     ///< Lets a GPU round the operands of matrix products to TF32.
  bool verbose = true;  ///< Shows progress and findings on standard error.
  std::vector<CallbackRef> callbacks{};
  /// The number of the first epoch, from 0. Training ends before epoch number `epochs`.
  std::int64_t initial_epoch = 0;
  /// A folder that keeps checkpoints: after each epoch unless that would take over 5% of the time,
  /// after the last, and every `checkpoint_seconds`.
  std::string run_dir{};
  /// Goes on from the checkpoint in `run_dir`, to the bits that an unbroken run would reach.
  bool resume = false;
  double checkpoint_seconds = 60;
  /// Once it is true, `fit` returns within about 0.1 s, after a checkpoint if it has a `run_dir`.
  /// Another thread or a signal handler may set it.
  const std::atomic<bool>* interrupt = nullptr;
  /// The ids of checks to switch off, such as "unscaled-input", or "all". SUREFIT_DISABLE_CHECKS
  /// adds more, separated by commas.
  std::vector<std::string> disabled_checks{};
  /// Says where the time went, at the end. With a `run_dir` it also writes a timeline there.
  bool profile = false;
};

/// For `evaluate` and `predict`, which compute in full float32.
struct InferenceOptions {
  std::int64_t batch_size = 32;
  /// As for `fit`, but by default the device on which the model last ran, if it has.
  std::string device{};
  Arrays sample_weight{};                      ///< As for `fit`. Only for `evaluate`.
  std::vector<std::string> disabled_checks{};  ///< As for `fit`.
  /// Gets what the guards find in the data. Without it, that goes to standard error.
  std::function<void(const Finding&)> on_finding{};
};

struct LoadOptions {
  /// If false, only the layers are loaded: not the optimizer's state, nor how to compile.
  bool optimizer = true;
};

/// A layer that can be trained. `x` and `y` hold one sample for each place along their first
/// axis, in any dtype and on any device. Calls from several threads take turns, and are
/// refused while another thread's `fit` is taking steps.
class Model : public Layer {
 public:
  void compile(const TrainingSetup& setup);
  /// What `compile` was given. Throws if it has not been called.
  const TrainingSetup& setup() const;

  /// Trains on from the present weights and optimizer state. Throws InputError before the first
  /// step if the data does not suit the model, and TrainingError if the loss stops being finite.
  History fit(const Arrays& x, const Arrays& y, const FitOptions& options = {});
  Logs evaluate(const Arrays& x, const Arrays& y, const InferenceOptions& options = {}) const;
  /// The only output for all rows, on the CPU.
  Tensor predict(const Arrays& x, const InferenceOptions& options = {}) const;
  /// The same for each output of a model that may have several.
  Tensors predict_all(const Arrays& x, const InferenceOptions& options = {}) const;

  /// The same on a Dataset, for a model with one input and one output. The data's own batch size
  /// and shuffle, if it has them, override the options. The model takes the data's Encoding.
  History fit(const Dataset& data, const FitOptions& options = {});
  History fit(const Dataset& data, const Dataset& validation, const FitOptions& options = {});
  /// These take the samples in order, and throw if they were read by another Encoding.
  Logs evaluate(const Dataset& data, const InferenceOptions& options = {}) const;
  Tensor predict(const Dataset& data, const InferenceOptions& options = {}) const;
  /// What was learnt from the data that the model was trained on, to open other data by. It is
  /// saved and loaded with the model. Null if the model has seen only arrays.
  std::shared_ptr<const Encoding> encoding() const;
  /// By class number. Empty without an Encoding that has classes.
  std::vector<std::string> class_names() const;

  /// Writes a .keras file: the layers, their weights and, if the model is compiled, its setup and
  /// the optimizer's state. Atomic: after any failure, a file that was there is as it was.
  void save(const std::string& path) const;
  /// The same for a .weights.h5 file, which holds only the weights and the optimizer's state.
  void save_weights(const std::string& path) const;
  /// From a .weights.h5 or .keras file of a model with the same layers, whatever their names. A
  /// compiled model takes the optimizer's state too. Throws InputError, and changes nothing, if any
  /// value is missing, left over or of another shape.
  void load_weights(const std::string& path, const LoadOptions& options = {}) const;

  /// In Keras's order, without the Inputs.
  std::vector<Layer> layers() const;
  /// The one of `layers()` that has this name.
  Layer get_layer(const std::string& name) const;
  /// A table of the layers, their output shapes and their weights. Shapes and counts that are not
  /// known before the model is built show as "?".
  [[nodiscard]] std::string summary() const;

 protected:
  explicit Model(std::shared_ptr<ModelImpl> impl);
};

/// Layers applied one after another. It may begin with an Input.
class Sequential : public Model {
 public:
  Sequential() : Sequential(std::vector<Layer>{}) {}
  Sequential(std::initializer_list<Layer> layers) : Sequential(std::vector<Layer>(layers)) {}
  explicit Sequential(const std::vector<Layer>& layers, const LayerOptions& options = {});

  void add(const Layer& layer);
};

}  // namespace surefit
