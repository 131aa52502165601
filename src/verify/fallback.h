#pragma once

// Going on with the CPU when a GPU that nobody asked for cannot compile or hold a job, or computes
// it wrongly.

#include <functional>
#include <string>
#include <string_view>

#include "core/out_of_memory.h"
#include "surefit/device.h"
#include "surefit/finding.h"
#include "verify/outcome.h"

namespace surefit::verify {

/// How one job leaves its GPU.
struct Fallback {
  std::string job{};      ///< A noun, such as "training".
  bool may_move = false;  ///< Whether its device was chosen for it, and not asked for.
  /// Whether it can take up refused work on the CPU. It cannot if it is there already.
  std::function<bool()> can_resume = [] { return true; };
  /// Moves it to the CPU, where its plans are not verified, and passes on the warning.
  std::function<void(const Finding&)> move{};
  /// Throws the error for a device that failed its check and may not be left. Without this, that is
  /// a DeviceError.
  std::function<void(const Finding&)> stop{};

  /// Calls `work`, and once more if the job has had to move. A refusal must leave nothing half
  /// done, as a plan's does not.
  template <class Work>
  auto attempt(const Work& work) const {
    try {
      return work();
    } catch (const Mismatch& mismatch) {
      move_or_stop(mismatch);
    } catch (const OutOfMemory& shortage) {
      // No move would mend a shortage of the host's memory.
      if (!shortage.is_on_gpu() || !try_move(finding_of(shortage, job))) throw;
    } catch (const WorkRefused& refusal) {
      if (!try_move(finding_of(refusal, job))) throw;
    }
    return work();
  }

  // The `gpu-unusable` warnings for such moves.
  static Finding finding_of(const OutOfMemory& shortage, std::string_view job);
  static Finding finding_of(const WorkRefused& refusal, std::string_view job);

 private:
  bool try_move(const Finding& warning) const;
  void move_or_stop(const Mismatch& mismatch) const;
};

/// Whether the finding says that a job is on the CPU although a GPU was wanted for it.
bool tells_of_move(const Finding& finding);

}  // namespace surefit::verify
