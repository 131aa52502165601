#include "ir/notes.h"

#include <algorithm>
#include <utility>

#include "core/tensor_impl.h"
#include "ir/dispatch.h"

namespace surefit {
namespace {

thread_local const NoteScope* innermost = nullptr;

int number_of(const Tensor& tensor) {
  return tensor.defined() && is_traced(tensor) ? TensorImpl::of(tensor).value : -1;
}

}  // namespace

NoteScope::NoteScope(Notes& notes)
    : notes_(notes), tracer_(dispatch().tracer), outer_(std::exchange(innermost, this)) {}
NoteScope::~NoteScope() { innermost = outer_; }

Notes* NoteScope::current() {
  const bool listens = innermost != nullptr && innermost->tracer_ == dispatch().tracer;
  return listens ? &innermost->notes_ : nullptr;
}

void note_loss(Notes::Kind kind, const Tensor& labels, const Tensor& predictions,
               bool from_logits) {
  Notes* notes = NoteScope::current();
  const Site* site = current_site();
  if (notes == nullptr || !is_traced(predictions)) return;
  if (site != nullptr && site->part == Site::Part::Metric) return;
  notes->losses.push_back({kind, number_of(labels), number_of(predictions), from_logits, site});
}

void note_term(std::string formula, const Tensor& labels, const Tensor& predictions,
               const Tensor& value) {
  Notes* notes = NoteScope::current();
  const Site* site = current_site();
  if (notes == nullptr || !is_traced(predictions)) return;
  if (site != nullptr && site->part == Site::Part::Metric) return;
  notes->terms.push_back(
      {std::move(formula), number_of(labels), number_of(predictions), number_of(value), site});
}

void note_metric(Notes::Metric metric, const Tensor& labels, const Tensor& predictions) {
  Notes* notes = NoteScope::current();
  metric.labels = number_of(labels);
  metric.predictions = number_of(predictions);
  if (notes != nullptr && metric.labels >= 0 && metric.predictions >= 0)
    notes->metrics.push_back(std::move(metric));
}

void note_minimized(const Tensor& target) {
  Notes* notes = NoteScope::current();
  const int value = number_of(target);
  if (notes != nullptr && value >= 0 && std::ranges::count(notes->minimized, value) == 0)
    notes->minimized.push_back(value);
}

void note_gradient(const Variable& weight, const Tensor& gradient) {
  if (Notes* notes = NoteScope::current())
    notes->gradients.push_back({weight, number_of(gradient), gradient.defined()});
}

void note_sample_weights() {
  if (Notes* notes = NoteScope::current()) notes->weighted = true;
}

}  // namespace surefit
