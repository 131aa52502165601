#include "diagnostics/diagnostics.h"

#include <utility>

#include "core/ranks.h"
#include "diagnostics/guards/guard_instrument.h"

namespace surefit {

void add_diagnostics(TrainingJob& job, GuardContext guarding, ProfileOptions profile) {
  // The profiler comes first, so that it also accounts for the time of the guards.
  job.instruments.emplace_back([profile = std::move(profile)](const TrainingJob& agreed) {
    return make_profiler(agreed, is_first_rank() ? profile : ProfileOptions());
  });
  job.instruments.emplace_back([guarding = std::move(guarding)](const TrainingJob& agreed) {
    return make_guard_instrument(agreed, guarding);
  });
}

}  // namespace surefit
