// Loads and stores of one 32-bit word in each lane, checked as a range, for the patterns that kernels are written to
// have. Any other, and every fault, is left to Instruction::inner. rows: the address, and the value.
#include <immintrin.h>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"
#include "gpu/ptx/memory.h"

namespace rankle::ptx {
namespace {

constexpr uint64_t kWord = sizeof(uint32_t);

// The bytes of lane 0, if the active lanes stand side by side and use neighbouring words that are all valid.
template <Space kSpace, Access kAccess>
std::byte* locate_row(Step& step, const Instruction& instruction) {
  const Mask mask = step.mask;
  const uint32_t low = first_lane(mask), count = std::popcount(mask);
  const Lanes& bases = step.in(instruction.rows[0]);
  const uint64_t origin = bases[low] - low * kWord, width = kSpace == Space::kShared ? UINT32_MAX : UINT64_MAX;
  uint64_t out_of_line = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    out_of_line |= (kLaneBits[lane] & mask) != 0 ? (bases[lane] - lane * kWord) ^ origin : 0;
  const uint64_t begin = (bases[low] + instruction.immediate) & width, end = begin + count * kWord;
  if ((out_of_line & width) != 0 || uint64_t{mask} >> low >> count != 0 || begin % kWord != 0 || end < begin)
    return nullptr;
  if (kSpace == Space::kShared) {
    const auto shared = reinterpret_cast<uint64_t>(step.block.shared.data());
    return end <= step.block.shared.size() ? reinterpret_cast<std::byte*>(shared + begin - low * kWord) : nullptr;
  }
  Machine& machine = step.machine;
  if (std::ranges::none_of(machine.allocations,
                           [&](const Range& known) { return known.begin <= begin && end <= known.end; }))
    return nullptr;
  machine.footprints[static_cast<size_t>(kAccess)].add_range({begin, end});
  count_global_access(step, kAccess, (end - 1) / kSectorBytes - begin / kSectorBytes + 1);
  return reinterpret_cast<std::byte*>(begin - low * kWord);
}

template <Space kSpace>
void load_row(Step& step, const Instruction& instruction) {
  const std::byte* const row = locate_row<kSpace, Access::kRead>(step, instruction);
  if (row == nullptr) return instruction.inner(step, instruction);
  Lanes& results = step.out(instruction.rows[1]);
  const auto word = [row](uint64_t lane) { return load<uint32_t>(row + lane * kWord); };
  if (step.mask == ~Mask{0}) return set_lanes(results, ~Mask{0}, word);
  for_each_lane(step.mask, [&](uint32_t lane) { results[lane] = word(lane); });
}

template <Space kSpace>
void store_row(Step& step, const Instruction& instruction) {
  std::byte* const row = locate_row<kSpace, Access::kWrite>(step, instruction);
  if (row == nullptr) return instruction.inner(step, instruction);
  const Lanes& values = step.in(instruction.rows[1]);
  uint32_t differences = 0;
  if (step.mask == ~Mask{0}) {
    uint32_t words[kWarpSize];
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      words[lane] = values[lane];
      differences |= words[lane] ^ load<uint32_t>(row + lane * kWord);
    }
    std::memcpy(row, words, sizeof words);
  } else {
    for_each_lane(step.mask, [&](uint32_t lane) {
      differences |= static_cast<uint32_t>(values[lane]) ^ load<uint32_t>(row + lane * kWord);
      std::memcpy(row + lane * kWord, &values[lane], kWord);
    });
  }
  step.machine.changes += differences != 0 ? 1 : 0;
}

// Each lane uses its own stack, which nobody else can see.
template <Access kAccess>
void use_local_word(Step& step, const Instruction& instruction) {
  const Lanes& bases = step.in(instruction.rows[0]);
  const uint64_t size = step.frame.local_end, offset = instruction.immediate;
  uint64_t faults = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t at = (bases[lane] + offset) & UINT32_MAX;
    faults |= (kLaneBits[lane] & step.mask) != 0 ? (size - kWord - at) >> 63 | at % kWord : 0;
  }
  if (faults != 0) return instruction.inner(step, instruction);
  std::byte* const stacks = step.warp.stack(0);
  const uint64_t stride = step.warp.stack_bytes;
  const auto place = [&](uint32_t lane) { return stacks + lane * stride + ((bases[lane] + offset) & UINT32_MAX); };
  if constexpr (kAccess == Access::kWrite) {
    const Lanes& values = step.in(instruction.rows[1]);
    for_each_lane(step.mask, [&](uint32_t lane) { std::memcpy(place(lane), &values[lane], kWord); });
  } else {
    Lanes& results = step.out(instruction.rows[1]);
    for_each_lane(step.mask, [&](uint32_t lane) { results[lane] = load<uint32_t>(place(lane)); });
  }
}

// Each half of the warp reads one word of shared memory or neighbouring ones, as it does in a tile of a matrix.
void load_half_rows(Step& step, const Instruction& instruction) {
  constexpr uint64_t kHalf = kWarpSize / 2;
  if (step.mask != ~Mask{0}) return load_row<Space::kShared>(step, instruction);
  const Lanes& bases = step.in(instruction.rows[0]);
  const uint64_t stride = bases[1] == bases[0] ? 0 : kWord;
  uint64_t out_of_line = 0;
  for (uint64_t lane = 0; lane < kHalf; ++lane) {
    const uint64_t distance = lane * kWord & -uint64_t{stride != 0};
    out_of_line |= (bases[lane] ^ (bases[0] + distance)) | (bases[kHalf + lane] ^ (bases[kHalf] + distance));
  }
  const uint64_t low = (bases[0] + instruction.immediate) & UINT32_MAX,
                 high = (bases[kHalf] + instruction.immediate) & UINT32_MAX;
  const uint64_t end = std::max(low, high) + (kHalf - 1) * stride + kWord;
  if ((out_of_line & UINT32_MAX) != 0 || (low | high) % kWord != 0 || end > step.block.shared.size())
    return instruction.inner(step, instruction);
  uint64_t* results = step.out(instruction.rows[1]).data();
  for (const uint64_t first : {low, high}) {
    const std::byte* const row = step.block.shared.data() + first;
    if (stride == 0) {
      std::fill_n(results, kHalf, load<uint32_t>(row));
    } else {
      uint32_t words[kHalf];
      std::memcpy(words, row, sizeof words);
      for (uint32_t lane = 0; lane < kHalf; ++lane) results[lane] = words[lane];
    }
    results += kHalf;
  }
}

// Lanes that read among the 32 words from the first lane's on, which two registers hold.
[[RANKLE_AVX512]] void load_from_window(Step& step, const Instruction& instruction) {
  const Mask mask = step.mask;
  const Lanes& bases = step.in(instruction.rows[0]);
  const auto base = static_cast<uint32_t>(bases[first_lane(mask)]);
  const uint64_t begin = static_cast<uint32_t>(base + instruction.immediate), size = step.block.shared.size();
  if (begin % kWord != 0 || begin + kWord > size) return instruction.inner(step, instruction);
  const auto words = static_cast<uint32_t>(std::min<uint64_t>((size - begin) / kWord, kWarpSize));

  constexpr __mmask16 kLowHalves = 0x5555;
  __m512i indices[kWarpSize / 8], largest = _mm512_setzero_si512();
  for (uint32_t part = 0; part < std::size(indices); ++part) {
    const __m512i addresses =
        _mm512_maskz_sub_epi64(mask >> 8 * part, _mm512_load_si512(&bases[8 * part]), _mm512_set1_epi64(base));
    // The rotation makes a misaligned offset a large index.
    indices[part] = _mm512_maskz_ror_epi32(kLowHalves, addresses, 2);
    largest = _mm512_maskz_max_epu32(kLowHalves, largest, indices[part]);
  }
  if (_mm512_cmpge_epu32_mask(largest, _mm512_set1_epi32(static_cast<int>(words))) != 0)
    return instruction.inner(step, instruction);

  const Mask valid = _bzhi_u32(~Mask{0}, words);
  const std::byte* const window = step.block.shared.data() + begin;
  const __m512i low = _mm512_maskz_loadu_epi32(valid, window),
                high = _mm512_maskz_loadu_epi32(valid >> 16, window + 64);
  Lanes& results = step.out(instruction.rows[1]);
  for (uint32_t part = 0; part < std::size(indices); ++part) {
    const __m512i values = _mm512_maskz_permutex2var_epi32(kLowHalves, low, indices[part], high);
    if (mask == ~Mask{0}) {
      _mm512_store_si512(&results[8 * part], values);
    } else {
      _mm512_mask_store_epi64(&results[8 * part], mask >> 8 * part, values);
    }
  }
}

}  // namespace

Handler find_word_access(Space space, bool is_store) {
  if (space == Space::kShared && is_store) return vectorized<store_row<Space::kShared>>();
  if (space == Space::kShared) return vectors() == Vectors::kAvx512 ? load_from_window : vectorized<load_half_rows>();
  if (space == Space::kLocal)
    return is_store ? vectorized<use_local_word<Access::kWrite>>() : vectorized<use_local_word<Access::kRead>>();
  // No allocation holds a generic address of any other space.
  if (space != Space::kGlobal && space != Space::kGeneric) return nullptr;
  return is_store ? vectorized<store_row<Space::kGlobal>>() : vectorized<load_row<Space::kGlobal>>();
}

}  // namespace rankle::ptx
