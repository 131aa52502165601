#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "surefit/callbacks.h"
#include "train/loop.h"

namespace surefit {

/// What `fit` does after the callbacks have had their turn. Without callbacks, neither is called.
struct AfterCallbacks {
  std::function<void()> train_begun = [] {};
  /// Comes before steps are taken whenever callbacks may have changed the model.
  std::function<void()> before_steps = [] {};
};

/// Lets the callbacks of one `fit` observe the loop. They can reach the model while it lives.
class CallbackRunner : public Hook {
 public:
  /// The runner of the `fit` that `callback` is in.
  static CallbackRunner& of(const Callback& callback);

  CallbackRunner(Model& model, bool validates, const std::vector<CallbackRef>& callbacks,
                 AfterCallbacks after = {});
  ~CallbackRunner() override;
  CallbackRunner(const CallbackRunner&) = delete;
  CallbackRunner& operator=(const CallbackRunner&) = delete;

  void on_train_begin() override;
  void on_epoch_begin(std::int64_t epoch) override;
  void review_epoch(std::int64_t epoch, Logs& logs) override;
  bool wants_stop() const override { return stopping_; }
  void on_train_end() override;
  void on_finding(const Finding& finding) override;
  NamedTensors state() const override;
  void restore(const NamedTensors& state) override;

  Model& model() const { return model_; }
  void stop() { stopping_ = true; }
  /// The logs that `reader` will see, and which way each improves: Auto if that is not known.
  std::map<std::string, callbacks::Mode> logs_for(const Callback& reader) const;

 private:
  /// Calls `call` with each callback and its index. Other threads may use the model meanwhile.
  void call_each(const std::function<void(Callback&, std::size_t)>& call);

  Model& model_;
  bool validates_;
  AfterCallbacks after_;
  std::vector<Callback*> callbacks_;
  bool stopping_ = false;
};

/// Wraps a number of a callback's state in a tensor, without losing any bits.
Tensor to_state(std::int64_t number);
/// Throws if the state has no such number, as when a run is resumed with other callbacks.
std::int64_t from_state(const NamedTensors& state, const std::string& name);

}  // namespace surefit
