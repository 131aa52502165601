#pragma once

#include <memory>

#include "distributed/replica_group.h"
#include "train/epoch_runner.h"

namespace surefit::distributed {

/// A runner that splits every batch among the group's devices and those of the other ranks. Throws
/// InputError if the ranks' data differ.
std::unique_ptr<EpochRunner> make_data_parallel_runner(std::shared_ptr<ReplicaGroup> group,
                                                       EpochRunnerFactory& make, Phase phase,
                                                       Batching batching);

}  // namespace surefit::distributed
