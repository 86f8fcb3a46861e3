// Corner cases of single instructions, with results worked out from the PTX ISA.
#include <gtest/gtest.h>

#include "gpu/ptx/tests/device.h"

namespace rankle::ptx::testing {
namespace {

struct Case {
  const char* code;  // Leaves its result in %r0.
  uint32_t expected;
};

void check(std::initializer_list<Case> cases) {
  for (const Case& each : cases) {
    Device device(module_with(std::string(each.code) + "; st.global.b32 [%out], %r0;"));
    const auto out = device.allocate<uint32_t>(4);
    EXPECT_EQ(device.launch("k", {}, out).message, "") << each.code;
    EXPECT_EQ(out[0], each.expected) << each.code;
  }
}

TEST(Instructions, IntegerArithmetic) {
  check({{"add.sat.s32 %r0, 0x7fffffff, 1", 0x7fffffff},
         {"sub.sat.s32 %r0, 0x80000000, 1", 0x80000000},
         {"mul.hi.s32 %r0, -2, 3", 0xffffffff},
         {"mul.hi.u32 %r0, -2, 3", 2},
         {"mul.wide.s16 %r0, -2, 3", 0xfffffffa},
         {"mul.hi.u64 %d0, -1, 5; cvt.u32.u64 %r0, %d0", 4},
         {"mad.wide.u32 %d0, -1, 2, 2; mov.b64 {_, %r0}, %d0", 2},
         {"mul24.lo.s32 %r0, 0xffffff, 2", 0xfffffffe},
         {"mul24.hi.u32 %r0, 0xffffff, 0x20000", 0x1fffffe},
         {"div.s32 %r0, -7, 2", 0xfffffffd},
         {"div.s32 %r0, 0x80000000, -1", 0x80000000},
         {"div.u32 %r0, 1, 0", 0xffffffff},
         {"rem.s32 %r0, -7, 2", 0xffffffff},
         {"abs.s32 %r0, -7", 7},
         {"sad.u32 %r0, 3, 10, 100", 107},
         {"min.u32 %r0, -1, 1", 1},
         {"dp4a.s32.u32 %r0, 0xff02, 0x8003, 200", 78},
         {"dp2a.hi.u32.s32 %r0, 0x00020003, 0xff040000, 0", 10},
         {"add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 5, 0", 6},
         {"sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 0", 4},
         {"mad.lo.cc.u32 %r1, -1, 1, 1; madc.hi.u32 %r0, -1, 2, 0", 2}});
}

TEST(Instructions, Bits) {
  check({{"shl.b32 %r0, 1, 32", 0},
         {"shr.s32 %r0, -8, 99", 0xffffffff},
         {"shr.u32 %r0, -8, 99", 0},
         {"bfe.s32 %r0, 0xf0, 4, 4", 0xffffffff},
         {"bfe.u32 %r0, 0xf0000000, 28, 8", 15},
         {"bfi.b32 %r0, 0xab, 0xffffffff, 8, 8", 0xffffabff},
         {"bfind.s32 %r0, -1", 0xffffffff},
         {"bfind.shiftamt.u32 %r0, 0x100", 23},
         {"brev.b32 %r0, 3", 0xc0000000},
         {"clz.b64 %r0, 1", 63},
         {"not.b32 %r1, 0; popc.b32 %r0, %r1", 32},
         {"prmt.b32 %r0, 0x03020180, 0x07060504, 0x8741", 0xff070401},
         {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x96", 0x96},
         {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3},
         {"shf.r.clamp.b32 %r0, 1, 2, 99", 2},
         {"bmsk.clamp.b32 %r0, 4, 99", 0xfffffff0},
         {"szext.wrap.s32 %r0, 0x80, 8", 0xffffff80},
         {"fns.b32 %r0, 0xaaaaaaaa, 2, -1", 1},
         {"mov.b32 %r0, {0x1234, 0xabcd}", 0xabcd1234}});
}

TEST(Instructions, FloatArithmetic) {
  check({{"add.rp.f32 %r0, 1.0, 1e-20", 0x3f800001},
         {"add.rz.f32 %r1, 1.0, 1e-20; add.f32 %r0, %r1, 1e-20", 0x3f800000},
         {"fma.rm.f32 %r0, -1e-10, 1e-10, 1.0", 0x3f7fffff},
         {"div.rz.f32 %r0, 1.0, 3.0", 0x3eaaaaaa},
         {"add.f32 %r0, 0f00000001, 0f00000001", 2},
         {"add.ftz.f32 %r0, 0f00000001, 0f00000001", 0},
         {"add.sat.f32 %r0, 3.0, 4.0", 0x3f800000},
         {"sqrt.rn.f32 %r0, -1.0", 0x7fffffff},
         {"min.f32 %r0, 0f7fc00000, 1.0", 0x3f800000},
         {"max.NaN.f32 %r0, 0f7fc00000, 1.0", 0x7fffffff},
         {"min.f32 %r0, 0.0, 0f80000000", 0x80000000},
         {"max.f32 %r0, 0f80000000, 0.0", 0},
         {"copysign.f32 %r0, -1.0, 2.0", 0xc0000000},
         {"fma.rn.relu.f16x2 %r0, 0xbc004000, 0x40004000, 0x3c003c00", 0x00004500},
         {"neg.bf16x2 %r0, 0x3f80c000", 0xbf804000},
         {"testp.subnormal.f32 %p0, 0f00000001; selp.b32 %r0, 1, 0, %p0", 1}});
}

TEST(Instructions, Conversions) {
  check({{"cvt.rni.s32.f32 %r0, 2.5", 2},
         {"cvt.rmi.s32.f32 %r0, -0.5", 0xffffffff},
         {"cvt.rzi.u32.f32 %r0, -3.0", 0},
         {"cvt.rzi.s32.f64 %r0, 1e30", 0x7fffffff},
         {"cvt.rzi.s32.f32 %r0, 0f7fc00000", 0},
         {"cvt.s32.s8 %r0, 0x180", 0xffffff80},
         {"cvt.sat.u8.s32 %r0, 300", 255},
         {"cvt.rz.f32.u32 %r0, -1", 0x4f7fffff},
         {"cvt.rn.f16x2.f32 %r0, 65520.0, 3e-8", 0x7c000001},
         {"cvt.rz.f16x2.f32 %r0, 1e9, -1e9", 0x7bfffbff},
         {"cvt.rn.bf16x2.f32 %r0, 0f3f808000, 0f3f818000", 0x3f803f82},
         {"cvt.rna.tf32.f32 %r0, 0f3f801000", 0x3f802000},
         {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, 1.0; cvt.u32.u16 %r0, %h0", 0x7e38},
         {"cvt.rn.f16x2.e5m2x2 %r0, 0x3cc0", 0x3c00c000}});
}

TEST(Instructions, Comparisons) {
  check({{"set.ltu.u32.f32 %r0, 0f7fc00000, 1.0", 0xffffffff},
         {"set.ne.u32.f32 %r0, 0f7fc00000, 1.0", 0},
         {"set.hi.f32.u32 %r0, -1, 1", 0x3f800000},
         {"set.gt.u32.f16x2 %r0, 0x40000000, 0x3c003c00", 0xffff0000},
         {"setp.lt.s32 %p0|%p1, -1, 1; setp.eq.or.s32 %p2, 1, 2, !%p1; selp.b32 %r0, 7, 8, %p2", 7},
         {"slct.b32.s32 %r0, 1, 2, -5", 2},
         {"mov.b32 %r0, 1; mov.pred %p0, 0; @%p0 mov.b32 %r0, 2; @!%p0 add.s32 %r0, %r0, 10", 11}});
}

TEST(Instructions, MemoryAndControl) {
  check({{"st.global.u8 [%out+5], 0x80; ld.global.nc.L1::evict_last.s8 %r0, [%out+5]", 0xffffff80},
         {"st.u32 [%out+4], 9; atom.inc.u32 %r1, [%out+4], 9; atom.dec.u32 %r1, [%out+4], 4; ld.u32 %r0, [%out+4]", 4},
         {"red.add.noftz.f16x2 [%out+4], 0x3c004000; atom.add.noftz.f16x2 %r0, [%out+4], 0", 0x3c004000},
         {".shared .align 4 .b8 s[4]; st.u32 [%out+4], 0x01020304; cp.async.ca.shared.global [s], [%out+4], 4, 3;"
          "cp.async.wait_all; ld.shared.u32 %r0, [s]",
          0x020304},
         {".local .b32 l; cvta.local.u64 %d0, l; st.u32 [%d0], 6; isspacep.local %p0, %d0; @%p0 ld.local.u32 %r0, [l]",
          6},
         {"t: .branchtargets a, b; mov.b32 %r0, 1; brx.idx %r0, t; a: add.s32 %r0, %r0, 10; b: add.s32 %r0, %r0, 2", 3},
         {"mov.b32 %r0, 1; { .reg .b32 %r0; mov.b32 %r0, 2; bra x; x: } { bra x; trap; x: } /* ; */", 1}});
}

}  // namespace
}  // namespace rankle::ptx::testing
