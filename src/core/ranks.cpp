#include "core/ranks.h"

#include <cstdlib>
#include <string_view>

#include "core/errors.h"
#include "core/os/threads.h"

namespace surefit {
namespace {

std::string_view parallel_setting() {
  const char* given = std::getenv("SUREFIT_PARALLEL");
  return given != nullptr && *given != '\0' ? given : "auto";
}

int number_set_in(const char* variable) {
  const char* given = std::getenv(variable);
  return given != nullptr ? static_cast<int>(std::strtol(given, nullptr, 10)) : 0;
}

Shard shard_set_in(const char* rank, const char* size) {
  const Shard shard{number_set_in(rank), number_set_in(size)};
  return shard.rank >= 0 && shard.rank < shard.size ? shard : Shard();
}

Ranks read_ranks() {
  if (number_set_in("OMPI_COMM_WORLD_SIZE") < 1 || parallel_setting() == "never") return {};
  return {.world = shard_set_in("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
          .machine = shard_set_in("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
          .launched = true,
          .bound = number_set_in("OMPI_MCA_orte_bound_at_launch") != 0 ||
                   number_set_in("PRTE_LAUNCHED") != 0};
}

}  // namespace

const Ranks& ranks() {
  static const Ranks found = read_ranks();
  return found;
}

bool parallel_is_forced() { return parallel_setting() == "always"; }

void check_launcher() {
  const std::string_view setting = parallel_setting();
  if (setting != "auto" && setting != "always" && setting != "never")
    fail("SUREFIT_PARALLEL is \"{}\": expected auto, always or never", setting);
  if (ranks().launched || setting == "never") return;
  // MPICH and Intel MPI, MVAPICH, Slurm's srun, and torchrun.
  for (const char* size :
       {"PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "ROLE_WORLD_SIZE"}) {
    if (number_set_in(size) < 2) continue;
    fail(
        "a launcher has started {} copies of this program ({} says so), but only the ranks of Open "
        "MPI can train together. Start it with Open MPI's mpirun, or set SUREFIT_PARALLEL=never if "
        "they are meant to be separate runs",
        number_set_in(size), size);
  }
}

int cores_of_machine() { return ranks().bound ? os::cores_without_binding() : os::allowed_cores(); }

}  // namespace surefit
