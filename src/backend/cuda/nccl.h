#pragma once

// Communicators between GPUs, through NCCL, which is opened at run time.

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ops/collective.h"
#include "runtime/gpu_platform.h"

namespace surefit::cuda {

/// A communicator for each of these cards, which one thread each must drive. They stay connected
/// for as long as the process lives. Throws DeviceError, naming the cause, if NCCL cannot connect
/// them.
Communicators connect_cards(const std::vector<int>& cards);

/// The same for one card of each process. `broadcast` gives every process the bytes of rank 0.
std::unique_ptr<Communicator> connect_card(
    int card, Shard shard, const std::function<void(std::span<std::byte>)>& broadcast);

}  // namespace surefit::cuda
