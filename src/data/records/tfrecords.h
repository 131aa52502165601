#pragma once

// TFRecord files of tf.Example.

#include <string>

#include "data/reader.h"

namespace surefit {

/// Shards of several sets often share a folder, and say in their names which they belong to, as in
/// "mnist-test.tfrecord-00000-of-00001". Those that do not say are for training.
enum class ShardSet { Train, Validation, Test };

/// Whether `path` is a TFRecord file, gzipped or not, or a folder that holds some.
bool is_tfrecords(const std::string& path);

/// Whether `path` is a folder with shards of this set and of another.
bool has_shard_set(const std::string& path, ShardSet set);

/// A file, or a folder's shards of one set. If they are all of one set, it is read whichever it is.
OpenedReader open_tfrecords(const ReadRequest& request, ShardSet set = ShardSet::Train);

}  // namespace surefit
