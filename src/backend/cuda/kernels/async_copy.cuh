// Copies from global to shared memory that pass through no register. Before Ampere they do, and are
// complete at once.

#if __CUDA_ARCH__ >= 800

/// Starts to copy 16 aligned bytes, or unless `is_real` to clear them without reading `from`. With
/// kRereads they stay in the first-level cache too.
template <bool kRereads = false>
SUREFIT_SCALAR void copy_async(void* to, const void* from, bool is_real = true) {
  const auto place = static_cast<unsigned>(__cvta_generic_to_shared(to));
  if constexpr (kRereads) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from),
                 "r"(is_real ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from),
                 "r"(is_real ? 16 : 0)
                 : "memory");
  }
}

/// The same for 4 bytes.
SUREFIT_SCALAR void copy_word_async(void* to, const void* from) {
  const auto place = static_cast<unsigned>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(place), "l"(from) : "memory");
}

/// Makes one group of the copies that this thread has started since the last call.
SUREFIT_SCALAR void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all but this thread's latest kPending groups. Other threads see them after a barrier.
template <int kPending>
SUREFIT_SCALAR void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

#else

template <bool kRereads = false>
SUREFIT_SCALAR void copy_async(void* to, const void* from, bool is_real = true) {
  store(static_cast<unsigned*>(to),
        is_real ? load<4>(static_cast<const unsigned*>(from)) : Pack<unsigned, 4>{});
}
SUREFIT_SCALAR void copy_word_async(void* to, const void* from) {
  *static_cast<float*>(to) = *static_cast<const float*>(from);
}
SUREFIT_SCALAR void commit_copies() {}
template <int kPending>
SUREFIT_SCALAR void wait_for_copies() {}

#endif
