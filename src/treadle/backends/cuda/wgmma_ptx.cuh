// wgmma for each width, which hopper_ptx.cuh describes. PTX wants every sum named, so this is mostly a table.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace treadle::cuda::ptx {

// clang-format off
#define TREADLE_FOUR(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define TREADLE_SUMS_8 TREADLE_FOUR(0)
#define TREADLE_SUMS_16 TREADLE_SUMS_8, TREADLE_FOUR(4)
#define TREADLE_SUMS_32 TREADLE_SUMS_16, TREADLE_FOUR(8), TREADLE_FOUR(12)
#define TREADLE_SUMS_48 TREADLE_SUMS_32, TREADLE_FOUR(16), TREADLE_FOUR(20)
#define TREADLE_SUMS_64 TREADLE_SUMS_48, TREADLE_FOUR(24), TREADLE_FOUR(28)
#define TREADLE_SUMS_80 TREADLE_SUMS_64, TREADLE_FOUR(32), TREADLE_FOUR(36)
#define TREADLE_SUMS_96 TREADLE_SUMS_80, TREADLE_FOUR(40), TREADLE_FOUR(44)
#define TREADLE_SUMS_112 TREADLE_SUMS_96, TREADLE_FOUR(48), TREADLE_FOUR(52)
#define TREADLE_SUMS_128 TREADLE_SUMS_112, TREADLE_FOUR(56), TREADLE_FOUR(60)
#define TREADLE_SUMS_144 TREADLE_SUMS_128, TREADLE_FOUR(64), TREADLE_FOUR(68)
#define TREADLE_SUMS_160 TREADLE_SUMS_144, TREADLE_FOUR(72), TREADLE_FOUR(76)
#define TREADLE_SUMS_176 TREADLE_SUMS_160, TREADLE_FOUR(80), TREADLE_FOUR(84)
#define TREADLE_SUMS_192 TREADLE_SUMS_176, TREADLE_FOUR(88), TREADLE_FOUR(92)
#define TREADLE_SUMS_208 TREADLE_SUMS_192, TREADLE_FOUR(96), TREADLE_FOUR(100)
#define TREADLE_SUMS_224 TREADLE_SUMS_208, TREADLE_FOUR(104), TREADLE_FOUR(108)
#define TREADLE_SUMS_240 TREADLE_SUMS_224, TREADLE_FOUR(112), TREADLE_FOUR(116)
#define TREADLE_SUMS_256 TREADLE_SUMS_240, TREADLE_FOUR(120), TREADLE_FOUR(124)

#define TREADLE_NAMES_8 "%0,%1,%2,%3"
#define TREADLE_NAMES_16 TREADLE_NAMES_8 ",%4,%5,%6,%7"
#define TREADLE_NAMES_32 TREADLE_NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define TREADLE_NAMES_48 TREADLE_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define TREADLE_NAMES_64 TREADLE_NAMES_48 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define TREADLE_NAMES_80 TREADLE_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define TREADLE_NAMES_96 TREADLE_NAMES_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define TREADLE_NAMES_112 TREADLE_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define TREADLE_NAMES_128 TREADLE_NAMES_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define TREADLE_NAMES_144 TREADLE_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define TREADLE_NAMES_160 TREADLE_NAMES_144 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define TREADLE_NAMES_176 TREADLE_NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define TREADLE_NAMES_192 TREADLE_NAMES_176 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define TREADLE_NAMES_208 TREADLE_NAMES_192 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define TREADLE_NAMES_224 TREADLE_NAMES_208 ",%104,%105,%106,%107,%108,%109,%110,%111"
#define TREADLE_NAMES_240 TREADLE_NAMES_224 ",%112,%113,%114,%115,%116,%117,%118,%119"
#define TREADLE_NAMES_256 TREADLE_NAMES_240 ",%120,%121,%122,%123,%124,%125,%126,%127"

#define TREADLE_ISSUE(N, type, adds, rest, ...)                                                                \
  asm volatile("{.reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." type \
               "." type " {" TREADLE_NAMES_##N "}, " rest ";}" : TREADLE_SUMS_##N : __VA_ARGS__)
#define TREADLE_ISSUE_AS_T(N, ...)                                                                             \
  static_assert(std::is_same_v<T, half> || std::is_same_v<T, nv_bfloat16>);                                    \
  if constexpr (std::is_same_v<T, half>) TREADLE_ISSUE(N, "f16", __VA_ARGS__);                                 \
  else TREADLE_ISSUE(N, "bf16", __VA_ARGS__)

// The strings are the names of the seven operands after the sums.
#define TREADLE_WGMMA(N, o0, o1, o2, o3, o4, o5, o6)                                                           \
  template <class T, bool TransposeA = false, bool TransposeB = false>                                         \
  __device__ __forceinline__ void wgmma(float (&sums)[(N) / 2], uint64_t a, uint64_t b, bool adds = true) {    \
    TREADLE_ISSUE_AS_T(N, o0, o1 ", " o2 ", p, 1, 1, " o3 ", " o4,                                             \
                       "r"(int{adds}), "l"(a), "l"(b), "n"(int{TransposeA}), "n"(int{TransposeB}));            \
  }                                                                                                            \
  template <class T, bool TransposeB = false>                                                                  \
  __device__ __forceinline__ void wgmma(float (&sums)[(N) / 2], const uint32_t (&a)[4], uint64_t b,            \
                                        bool adds = true) {                                                    \
    TREADLE_ISSUE_AS_T(N, o0, "{" o1 "," o2 "," o3 "," o4 "}, " o5 ", p, 1, 1, " o6,                           \
                       "r"(int{adds}), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int{TransposeB})); \
  }

TREADLE_WGMMA(8, "%4", "%5", "%6", "%7", "%8", "%9", "%10")
TREADLE_WGMMA(16, "%8", "%9", "%10", "%11", "%12", "%13", "%14")
TREADLE_WGMMA(32, "%16", "%17", "%18", "%19", "%20", "%21", "%22")
TREADLE_WGMMA(48, "%24", "%25", "%26", "%27", "%28", "%29", "%30")
TREADLE_WGMMA(64, "%32", "%33", "%34", "%35", "%36", "%37", "%38")
TREADLE_WGMMA(80, "%40", "%41", "%42", "%43", "%44", "%45", "%46")
TREADLE_WGMMA(96, "%48", "%49", "%50", "%51", "%52", "%53", "%54")
TREADLE_WGMMA(112, "%56", "%57", "%58", "%59", "%60", "%61", "%62")
TREADLE_WGMMA(128, "%64", "%65", "%66", "%67", "%68", "%69", "%70")
TREADLE_WGMMA(144, "%72", "%73", "%74", "%75", "%76", "%77", "%78")
TREADLE_WGMMA(160, "%80", "%81", "%82", "%83", "%84", "%85", "%86")
TREADLE_WGMMA(176, "%88", "%89", "%90", "%91", "%92", "%93", "%94")
TREADLE_WGMMA(192, "%96", "%97", "%98", "%99", "%100", "%101", "%102")
TREADLE_WGMMA(208, "%104", "%105", "%106", "%107", "%108", "%109", "%110")
TREADLE_WGMMA(224, "%112", "%113", "%114", "%115", "%116", "%117", "%118")
TREADLE_WGMMA(240, "%120", "%121", "%122", "%123", "%124", "%125", "%126")
TREADLE_WGMMA(256, "%128", "%129", "%130", "%131", "%132", "%133", "%134")
// clang-format on

}  // namespace treadle::cuda::ptx
