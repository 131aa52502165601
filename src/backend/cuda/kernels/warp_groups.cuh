// Hopper's matrix instruction for a group of four warps (wgmma), which reads both operands from
// shared memory. Warp w of the group holds rows 16 w + [0, 16), laid out as in tensor_cores.cuh.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr bool kHasWarpGroups = true;

/// Lets the instruction see what this thread has written to shared memory, after the next barrier.
SUREFIT_SCALAR void publish_to_warp_groups() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Describes 16 steps of k from `16 * step` on, in a slab of 16-bit floats as TileOperand lays it
/// out: its address, the distance between panels and between groups of 8 strips, and the swizzle.
template <bool kAlongK>
SUREFIT_SCALAR op::Wide describe_slab(const char* slab, int step) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(slab));
  return (address % (1 << 18) + step * (kAlongK ? 32 : 2048)) / 16 | 8192 / 16 << 16 |
         op::Wide(1024 / 16) << 32 | op::Wide(1) << 62;
}

#define SUREFIT_SUMS_8(j) "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3])
#define SUREFIT_SUMS(j) \
  SUREFIT_SUMS_8(j), SUREFIT_SUMS_8(j + 1), SUREFIT_SUMS_8(j + 2), SUREFIT_SUMS_8(j + 3)
#define SUREFIT_NAMES_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define SUREFIT_NAMES_64 \
  SUREFIT_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define SUREFIT_NAMES_96 \
  SUREFIT_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define SUREFIT_NAMES_128 \
  SUREFIT_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define SUREFIT_WGMMA_OF(type, n, rest, ...)                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type \
               " {" SUREFIT_NAMES_##n "}, " rest ";"                           \
               : __VA_ARGS__                                                   \
               : "l"(a), "l"(b), "n"(int(!kLeftAlongK)), "n"(int(!kRightAlongK)))
#define SUREFIT_WGMMA(n, ...)                    \
  if constexpr (8 * kN == n && kIsBFloat16<T>) { \
    SUREFIT_WGMMA_OF("bf16", n, __VA_ARGS__);    \
  } else if constexpr (8 * kN == n) {            \
    SUREFIT_WGMMA_OF("f16", n, __VA_ARGS__);     \
  }

/// Adds the product of a slab's 64 rows from `left` on, and all the columns of `right`.
template <class T, bool kLeftAlongK, bool kRightAlongK, int kN>
SUREFIT_SCALAR void multiply_by_warp_group(float (&c)[kN][4], const char* left, const char* right) {
  // The sums change between the two calls of this, so the compiler may move no use of them there.
  const auto hold = [&] {
#pragma unroll
    for (int j = 0; j < kN; ++j) asm volatile("" : SUREFIT_SUMS_8(j)::"memory");
  };
  hold();
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const op::Wide a = describe_slab<kLeftAlongK>(left, step);
    const op::Wide b = describe_slab<kRightAlongK>(right, step);
    SUREFIT_WGMMA(32, "%16,%17,1,1,1,%18,%19", SUREFIT_SUMS(0))
    SUREFIT_WGMMA(64, "%32,%33,1,1,1,%34,%35", SUREFIT_SUMS(0), SUREFIT_SUMS(4))
    SUREFIT_WGMMA(96, "%48,%49,1,1,1,%50,%51", SUREFIT_SUMS(0), SUREFIT_SUMS(4), SUREFIT_SUMS(8))
    SUREFIT_WGMMA(128, "%64,%65,1,1,1,%66,%67", SUREFIT_SUMS(0), SUREFIT_SUMS(4), SUREFIT_SUMS(8),
                  SUREFIT_SUMS(12))
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  hold();
}

#else

constexpr bool kHasWarpGroups = false;

void publish_to_warp_groups();
template <class T, bool kLeftAlongK, bool kRightAlongK, int kN>
void multiply_by_warp_group(float (&c)[kN][4], const char* left, const char* right);

#endif
