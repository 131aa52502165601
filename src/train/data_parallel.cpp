#include "train/data_parallel.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/mpi.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/nccl.h"
#include "core/errors.h"
#include "core/out_of_memory.h"
#include "core/tensor_impl.h"
#include "core/thread_pool.h"
#include "distributed/agreement.h"
#include "train/shared_sweep.h"

namespace surefit::parallel {
namespace {

thread_local std::shared_ptr<Team> team_of_run;

/// By their cards. Connecting takes seconds, so they serve every run of the process, and are never
/// destroyed.
std::map<std::vector<int>, std::vector<Link*>>& gpu_links() {
  static auto* const instance = new std::map<std::vector<int>, std::vector<Link*>>;
  return *instance;
}

std::vector<Link*> connect(const std::vector<int>& cards) {
  if (!ranks().launched || cards.size() > 1) {
    std::vector<Link*> links;
    for (std::unique_ptr<Link>& link : cuda::link_cards(cards)) links.push_back(link.release());
    return links;
  }
  bool others_wait = false;
  try {
    return {cuda::link_card(cards[0], ranks().world, [&](std::span<std::byte> bytes) {
              least_of_ranks({});
              mpi::broadcast(bytes);
              others_wait = true;
            }).release()};
  } catch (const DeviceError& error) {
    if (others_wait && has_other_ranks()) mpi::abort(error.what());
    throw;
  }
}

/// None, if the run is one device's alone.
std::vector<Team::Member> members_for(const Placement& placement) {
  const bool is_rank = has_other_ranks() || (ranks().launched && parallel_is_forced());
  if (!is_rank && !placement.every_gpu) return {};
  require_alike(placement.device.is_gpu() ? 1 : 0, "their kind of device",
                "name one, or give every rank a usable GPU");
  if (!placement.device.is_gpu()) return {{placement.device, &mpi::link()}};

  std::vector<int> cards{placement.device.index()};
  for (const DeviceInfo& info :
       placement.every_gpu ? cuda::list_gpus().usable : DeviceList().usable) {
    if (info.device != placement.device) cards.push_back(info.device.index());
  }
  if (!is_rank && cards.size() == 1 && !parallel_is_forced()) return {};
  if (least_of_ranks({gpu_links().contains(cards) ? 1 : 0})[0] == 0) {
    const std::vector<Link*> links = connect(cards);
    gpu_links()[cards] = links;
  }
  std::vector<Team::Member> members;
  for (std::size_t i = 0; i < cards.size(); ++i)
    members.push_back({Device::gpu(cards[i]), gpu_links()[cards][i]});
  return members;
}

/// A link that adds wrongly would otherwise train on unnoticed.
void test_links(Team& team) {
  constexpr std::int64_t kCount = 1024;
  Tensors sums;
  for (const auto& [device, link] : team.members()) {
    const auto own = static_cast<float>(link->share().rank + 1);
    sums.push_back(transfer(Tensor::from(std::vector<float>(kCount, own)), device));
  }
  least_of_ranks({});
  team.on_each([&](std::size_t member) {
    const auto [device, link] = team.members()[member];
    const Tensor& sum = sums[member];
    link->start(sum.data(), mutable_data(sum), type_of(sum), ScalarOp::Add);
    link->wait();
    const int size = link->share().size;
    const int expected = size * (size + 1) / 2;
    if (std::ranges::count(sum.to_vector<float>(), static_cast<float>(expected)) != kCount) {
      fail<DeviceError>("a sum over {} devices came out wrong on {}; check the installation of {}",
                        size, to_string(device),
                        device.is_gpu() ? "NCCL, as with nccl-tests" : "Open MPI");
    }
  });
}

/// Open MPI ties each of two ranks to one core, unless it is told otherwise.
void note_idle_cores(Placement& placement) {
  const int cores = cores_of_machine() / ranks().machine.size;
  if (placement.device.is_gpu() || !ranks().bound || std::getenv("SUREFIT_THREADS") != nullptr ||
      allowed_cores() * 2 > cores) {
    return;
  }
  placement.findings.push_back(
      {.id = "ranks-bound",
       .severity = Severity::Warning,
       .message = fmt::format("mpirun lets each rank use {} of the {} cores that there are for it",
                              allowed_cores(), cores),
       .fix = "give mpirun the option --bind-to none"});
}

TrainingJob agreed_job(TrainingJob job) {
  require_alike(job.resume ? job.resume->epoch << 32 | job.resume->step : -1,
                "the checkpoint that they resume from",
                "keep the run's folder where every rank can read it");
  constexpr const char* kRemedy = "give every rank the same arguments";
  require_alike(job.epochs, "the number of epochs", kRemedy);
  require_alike(job.initial_epoch, "the first epoch", kRemedy);
  if (!is_first_rank()) {
    job.checkpoint = nullptr;
    job.profile = {};
  }
  const auto seed = static_cast<std::uint64_t>(
      from_first_rank(static_cast<std::int64_t>(job.shuffle_seed.value_or(0))));
  if (job.shuffle_seed) job.shuffle_seed = seed;
  return job;
}

class TeamScope {
 public:
  explicit TeamScope(std::shared_ptr<Team> team)
      : outer_(std::exchange(team_of_run, std::move(team))) {}
  ~TeamScope() {
    if (team_of_run != nullptr && team_of_run->is_broken()) gpu_links().clear();
    team_of_run = std::move(outer_);
  }
  TeamScope(const TeamScope&) = delete;
  TeamScope& operator=(const TeamScope&) = delete;

 private:
  std::shared_ptr<Team> outer_;
};

}  // namespace

History run_together(const TrainingJob& job, const Placement& placement, const Training& train) {
  join_ranks();
  try {
    std::vector<Team::Member> members = members_for(placement);
    const TeamScope scope(members.empty() ? nullptr : std::make_shared<Team>(std::move(members)));
    if (team_of_run == nullptr) return train(job, placement);
    test_links(*team_of_run);
    Placement fixed = placement;
    fixed.automatic = false;
    note_idle_cores(fixed);
    History history = train(agreed_job(job), fixed);
    least_of_ranks({});  // Rank 0 has written what it had to, or failed to.
    return history;
  } catch (const std::exception& error) {
    tell_of_failure(error);
    throw;
  }
}

std::unique_ptr<Sweep> sweep_of_run(SweepMaker& make, const Phase& phase,
                                    const Batching& batching) {
  return team_of_run ? make_shared_sweep(team_of_run, make, phase, batching)
                     : make(phase, batching);
}

}  // namespace surefit::parallel
