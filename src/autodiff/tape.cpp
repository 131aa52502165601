#include "surefit/tape.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "autodiff/taped.h"
#include "core/errors.h"
#include "core/refusal.h"
#include "core/tensor_impl.h"
#include "ir/dispatch.h"
#include "ir/notes.h"
#include "ir/site.h"
#include "ir/variable_impl.h"
#include "ops/reductions.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

using Identity = const TensorImpl*;

Identity identity(const Tensor& tensor) { return &TensorImpl::of(tensor); }

void accumulate(Tensor& total, const Tensor& part) {
  total = total.defined() ? total + part : part;
}

}  // namespace

bool is_taped(const Tensor& x) {
  return std::ranges::any_of(dispatch().recorders,
                             [&](const Recorder* recorder) { return recorder->follows(x); });
}

/// The tape holds every tensor that it tracks, so no identity is reused while it lives.
class GradientTape::Recording final : public Recorder {
 public:
  Recording() { dispatch().recorders.push_back(this); }
  ~Recording() override { stop(); }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  void stop() { std::erase(dispatch().recorders, this); }

  bool follows(const Tensor& x) const override { return !paused_ && tracks(x); }

  void watch(const Source& source) {
    if (!is_floating(type(source).dtype)) {
      fail("watch: only floating-point values have gradients, got {}", describe(source));
    }
    if (source.variable_.defined()) {
      reads_of(source.variable_);
    } else {
      // A number would be converted, out of the tape's sight, wherever it is used.
      TensorImpl::of(source.tensor_).is_number = false;
      track(source.tensor_);
    }
  }

  void record(const OpDef& op, const Attrs& attrs, const Tensors& inputs,
              const Tensors& outputs) override {
    if (paused_ || op.gradient == no_gradient) return;
    if (std::none_of(inputs.begin(), inputs.end(), [&](const Tensor& x) { return tracks(x); }))
      return;
    const auto has_gradient = [](const Tensor& x) { return is_floating(x.dtype()); };
    if (std::ranges::none_of(outputs, has_gradient)) return;
    for (const Tensor& output : outputs) {
      if (has_gradient(output)) track(output);
    }
    entries_.push_back({&op, attrs, inputs, outputs, current_site()});
  }

  void read(const Variable& variable, const Tensor& value) override {
    const bool watched = variables_.contains(&VariableImpl::of(variable)) ||
                         (variable.trainable() && is_floating(variable.dtype()));
    if (paused_ || !watched) return;
    reads_of(variable).push_back(value);
    track(value);
  }

  Tensors gradients(const Tensor& target, const std::vector<Source>& sources,
                    const GradientOptions& options) {
    const Pause pause(paused_);
    const Gradients found = backward(target, sources, options.upstream);
    note_minimized(target);
    Tensors results(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i) {
      for (const Tensor& leaf : leaves(sources[i])) {
        const auto gradient = found.find(identity(leaf));
        if (gradient != found.end()) accumulate(results[i], gradient->second);
      }
      if (sources[i].variable_.defined()) note_gradient(sources[i].variable_, results[i]);
      if (results[i].defined()) continue;
      if (options.unconnected == Unconnected::Throw) {
        refuse_as("no-gradient",
                  "gradient: no gradient for {}: {}. Pass Unconnected::Zeros to get zeros instead",
                  describe(sources[i]), why_unconnected(target, sources[i]));
      }
      results[i] = zeros(type(sources[i]).shape, type(sources[i]).dtype, target.device());
    }
    return results;
  }

  Tensors jacobians(const Tensor& target, const std::vector<Source>& sources,
                    Unconnected unconnected) {
    const Pause pause(paused_);
    const Tensor positions =
        reshape(arange(target.size(), DType::Int32, target.device()), target.shape());
    std::vector<Tensors> rows(sources.size());
    // An empty target still takes one pass, which checks the sources.
    for (std::int64_t element = 0; element < std::max<std::int64_t>(target.size(), 1); ++element) {
      const Tensors row = gradients(target, sources,
                                    {unconnected, cast(equal(positions, element), target.dtype())});
      for (std::size_t i = 0; i < sources.size(); ++i) rows[i].push_back(row[i]);
    }
    Tensors results;
    for (const Tensors& parts : rows) {
      Shape shape = target.shape();
      shape.insert(shape.end(), parts[0].shape().begin(), parts[0].shape().end());
      results.push_back(target.size() == 0 ? broadcast_to(parts[0], shape)
                                           : reshape(stack(parts), shape));
    }
    return results;
  }

 private:
  struct Entry {
    const OpDef* op;
    Attrs attrs;
    Tensors inputs;
    Tensors outputs;
    const Site* site;
  };
  struct Reads {
    Variable variable;
    Tensors values;
  };
  using Gradients = std::unordered_map<Identity, Tensor>;

  class Pause {
   public:
    explicit Pause(bool& flag) : flag_(flag), before_(std::exchange(flag, true)) {}
    ~Pause() { flag_ = before_; }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    bool& flag_;
    bool before_;
  };

  bool tracks(const Tensor& tensor) const { return tracked_.contains(identity(tensor)); }
  void track(const Tensor& tensor) { tracked_.emplace(identity(tensor), tensor); }

  Tensors& reads_of(const Variable& variable) {
    return variables_.try_emplace(&VariableImpl::of(variable), Reads{variable, {}})
        .first->second.values;
  }

  /// The tracked tensors that stand for a source: itself, or each read of a variable.
  Tensors leaves(const Source& source) const {
    if (!source.variable_.defined())
      return tracks(source.tensor_) ? Tensors{source.tensor_} : Tensors{};
    const auto reads = variables_.find(&VariableImpl::of(source.variable_));
    return reads == variables_.end() ? Tensors{} : reads->second.values;
  }

  /// The gradients of the sources' leaves. Only entries between them and the target cost work.
  Gradients backward(const Tensor& target, const std::vector<Source>& sources,
                     const Tensor& upstream) const {
    if (upstream.defined() && upstream.shape() != target.shape()) {
      fail("gradient: the upstream gradient is {}, but the target is {}",
           to_string(upstream.shape()), to_string(target.shape()));
    }
    std::unordered_set<Identity> wanted;
    for (const Source& source : sources) {
      for (const Tensor& leaf : leaves(source)) wanted.insert(identity(leaf));
    }
    std::unordered_set<Identity> live = wanted;
    const auto is_live = [&](const Tensor& x) { return live.contains(identity(x)); };
    for (const Entry& entry : entries_) {
      if (std::none_of(entry.inputs.begin(), entry.inputs.end(), is_live)) continue;
      for (const Tensor& output : entry.outputs) live.insert(identity(output));
    }

    Gradients found;
    if (!is_live(target)) return found;
    found[identity(target)] =
        upstream.defined() ? cast(upstream, target.dtype()) : ones_like(target);
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
      Tensors upstreams(entry->outputs.size());
      bool reached = false;
      for (std::size_t i = 0; i < upstreams.size(); ++i) {
        const auto gradient = found.find(identity(entry->outputs[i]));
        if (gradient == found.end()) continue;
        reached = true;
        upstreams[i] = gradient->second;
        if (!wanted.contains(gradient->first)) found.erase(gradient);
      }
      if (!reached || std::none_of(entry->inputs.begin(), entry->inputs.end(), is_live)) continue;
      const SiteScope site(gradient_site(entry->site));
      std::vector<bool> needed(entry->inputs.size());
      std::transform(entry->inputs.begin(), entry->inputs.end(), needed.begin(), is_live);
      const Tensors parts =
          entry->op->gradient({entry->attrs, entry->inputs, entry->outputs, upstreams, needed});
      for (std::size_t i = 0; i < parts.size(); ++i) {
        if (!needed[i] || !parts[i].defined()) continue;
        accumulate(found[identity(entry->inputs[i])],
                   sum_to_shape(parts[i], entry->inputs[i].shape()));
      }
    }
    return found;
  }

  static const TensorType& type(const Source& source) {
    return source.variable_.defined() ? VariableImpl::of(source.variable_).type
                                      : type_of(source.tensor_);
  }

  static std::string describe(const Source& source) {
    if (!source.variable_.defined()) return "the " + to_string(type(source)) + " tensor";
    return fmt::format("variable \"{}\" ({})", source.variable_.name(), to_string(type(source)));
  }

  std::string why_unconnected(const Tensor& target, const Source& source) const {
    if (!is_floating(type(source).dtype)) return "it is not floating-point";
    if (leaves(source).empty()) {
      if (!source.variable_.defined()) {
        return "the tape did not record it, because it was not watched; call watch() before using "
               "it";
      }
      return source.variable_.trainable() ? "the tape did not record it, because it was not read "
                                            "while the tape was recording"
                                          : "the tape did not record it, because it is not "
                                            "trainable; call watch() before using it";
    }
    if (!is_floating(target.dtype())) {
      return fmt::format("the target is {}, not floating-point", to_string(target.dtype()));
    }
    return fmt::format(
        "{}. Compute the target while the tape is recording and after watch(), with no "
        "stop_gradient, "
        "integer or host value on the way; for gradients of gradients, use a second tape",
        tracks(target) ? "the target does not depend on it, as far as the tape recorded"
                       : "the tape did not record the target");
  }

  std::vector<Entry> entries_;
  std::unordered_map<Identity, Tensor> tracked_;
  std::unordered_map<const VariableImpl*, Reads> variables_;
  bool paused_ = false;
};

GradientTape::GradientTape() : recording_(std::make_unique<Recording>()) {}
GradientTape::~GradientTape() = default;

void GradientTape::watch(const Source& source) { recording_->watch(source); }
void GradientTape::stop() { recording_->stop(); }

Tensor GradientTape::gradient(const Tensor& target, const Source& source,
                              const GradientOptions& options) {
  return recording_->gradients(target, {source}, options)[0];
}

Tensors GradientTape::gradient(const Tensor& target, std::initializer_list<Source> sources,
                               const GradientOptions& options) {
  return recording_->gradients(target, sources, options);
}

Tensors GradientTape::gradient(const Tensor& target, const Tensors& sources,
                               const GradientOptions& options) {
  return recording_->gradients(target, {sources.begin(), sources.end()}, options);
}

Tensors GradientTape::gradient(const Tensor& target, const Variables& sources,
                               const GradientOptions& options) {
  return recording_->gradients(target, {sources.begin(), sources.end()}, options);
}

Tensor GradientTape::jacobian(const Tensor& target, const Source& source, Unconnected unconnected) {
  return recording_->jacobians(target, {source}, unconnected)[0];
}

Tensors GradientTape::jacobian(const Tensor& target, std::initializer_list<Source> sources,
                               Unconnected unconnected) {
  return recording_->jacobians(target, sources, unconnected);
}

Tensors GradientTape::jacobian(const Tensor& target, const Tensors& sources,
                               Unconnected unconnected) {
  return recording_->jacobians(target, {sources.begin(), sources.end()}, unconnected);
}

Tensors GradientTape::jacobian(const Tensor& target, const Variables& sources,
                               Unconnected unconnected) {
  return recording_->jacobians(target, {sources.begin(), sources.end()}, unconnected);
}

}  // namespace surefit
