#pragma once

#include <memory>

#include "distributed/replica_group.h"
#include "train/epoch_runner.h"

namespace surefit::distributed {

/// A runner of which each device of the group, and of the other ranks' groups, computes some rows
/// of every batch. Throws InputError if the ranks' data differ.
std::unique_ptr<EpochRunner> make_data_parallel_runner(std::shared_ptr<ReplicaGroup> group,
                                                       EpochRunnerFactory& make, Phase phase,
                                                       Batching batching);

}  // namespace surefit::distributed
