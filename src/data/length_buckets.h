#pragma once

// Batches of texts of like length. Each shape of batch costs a compiled step, and padding costs
// time in every step, so batches are padded to one of a few lengths that suit the data.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "data/dataset.h"

namespace surefit {

constexpr std::int64_t kMostBuckets = 4;

/// The rising lengths that waste the least on padding: multiples of 16, or `limit`. A further one
/// is taken only if it saves over 5% of the steps.
std::vector<std::int32_t> choose_buckets(std::span<const std::int32_t> lengths, std::int32_t limit);

/// Whether its batches are formed so: those of word pieces are, unless they were mapped.
bool is_bucketed(const DatasetImpl& data);

/// Only the last batch may be short, and every epoch has the same shapes.
std::shared_ptr<BatchSource> bucketed_source(const DatasetImpl& data, const Batching& batching);

/// Takes one row for each sample, in the order in which an unshuffled source gives them, and puts
/// them in the samples' own order.
Tensor in_sample_order(const DatasetImpl& data, const Tensor& rows);

}  // namespace surefit
