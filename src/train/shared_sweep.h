#pragma once

#include <memory>

#include "distributed/team.h"
#include "train/sweep.h"

namespace surefit::parallel {

/// A sweep of which each device of the team, and of the other ranks' teams, computes some rows of
/// every batch. Throws InputError if the ranks' data differ.
std::unique_ptr<Sweep> make_shared_sweep(std::shared_ptr<Team> team, SweepMaker& make, Phase phase,
                                         Batching batching);

}  // namespace surefit::parallel
