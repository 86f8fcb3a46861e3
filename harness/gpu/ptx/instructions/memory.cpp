// Loads, stores, asynchronous copies and fences. One thread runs at a time, so memory is sequentially consistent.
#include "gpu/ptx/memory.h"

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"

namespace rankle::ptx {
namespace {

// rows: the address, then one for each element. kElements is their number, or 0 if that is in the options alone.
template <class T, uint32_t kElements>
void load_elements(Step& step, const Instruction& instruction) {
  const auto options = std::bit_cast<MemoryOptions>(instruction.variant);
  const uint32_t elements = kElements != 0 ? kElements : options.elements;
  Accessor accessor(step, options.space, options.access, sizeof(T) * elements);
  Lanes* results[8];
  for (uint32_t index = 0; index < elements; ++index) results[index] = &step.out(instruction.rows[index + 1]);
  accessor.for_each_place(step.in(instruction.rows[0]), instruction.immediate, [&](uint32_t lane, std::byte* place) {
    for (uint32_t index = 0; index < elements; ++index)
      (*results[index])[lane] = to_bits(load<T>(place + index * sizeof(T)));
  });
}

template <class T, uint32_t kElements>
void store_elements(Step& step, const Instruction& instruction) {
  const auto options = std::bit_cast<MemoryOptions>(instruction.variant);
  const uint32_t elements = kElements != 0 ? kElements : options.elements;
  Accessor accessor(step, options.space, options.access, sizeof(T) * elements);
  const Lanes* values[8];
  for (uint32_t index = 0; index < elements; ++index) values[index] = &step.in(instruction.rows[index + 1]);
  bool changed = false;
  accessor.for_each_place(step.in(instruction.rows[0]), instruction.immediate, [&](uint32_t lane, std::byte* place) {
    for (uint32_t index = 0; index < elements; ++index) {
      changed |= accessor.replace(place + index * sizeof(T), from_bits<T>((*values[index])[lane]));
    }
  });
  step.machine.changes += changed;
}

// rows[1] is the result, and `immediate` the parameter's offset.
template <class T>
void load_parameter(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[1], to_bits(load<T>(&step.machine.parameters[instruction.immediate])));
}

bool names_parameter(Decoder& decoder, const Address& address, Type type) {
  const uint64_t bytes = decoder.parameter_bytes();
  return address.space == Space::kParameter && address.base == decoder.constant(0) && address.offset < bytes &&
         bytes - address.offset >= type.bytes() && address.offset % type.bytes() == 0;
}

// rows: the shared address, the global address, and how many bytes to read. The rest of `variant` bytes are zero.
void copy_to_shared(Step& step, const Instruction& instruction) {
  const uint32_t size = instruction.variant;
  Accessor shared(step, Space::kShared, Access::kWrite, size), global(step, Space::kGlobal, Access::kRead, 1);
  for_each_lane(step.mask, [&](uint32_t lane) {
    std::byte* place = shared.locate(lane, step.in(instruction.rows[0])[lane]);
    const uint64_t source = step.in(instruction.rows[1])[lane];
    const uint32_t available = step.in(instruction.rows[2])[lane];
    for (uint32_t at = 0; at < size; ++at) {
      shared.store(place + at, at < available ? *global.locate(lane, source + at) : std::byte{});
    }
  });
}

void decode_access(Decoder& decoder, Statement& statement, bool is_store) {
  const Type type = statement.take_type();
  const bool is_ordered = take_ordering(statement);
  take_cache_hints(statement);
  const auto vector = statement.take_one_of({"v2", "v4", "v8"});
  const auto elements = static_cast<uint8_t>(vector ? 2 << *vector : 1);
  const auto values = statement[is_store ? 1 : 0].elements();
  if (values.size() != elements || elements * type.bytes() > kSectorBytes) throw NotModelled("");

  const Address address = decoder.address(statement[is_store ? 0 : 1], statement.take_space());
  decltype(Instruction::rows) rows{address.base};
  for (size_t index = 0; index < elements; ++index) {
    rows[index + 1] = is_store ? decoder.source(values[index], type) : decoder.destination(values[index]);
  }
  const Handler handler = for_any_integer(type.is_integer() ? type : storage_of(type), [&](auto zero) -> Handler {
    using Unsigned = std::make_unsigned_t<decltype(zero)>;
    if (elements == 1) return is_store ? store_elements<Unsigned, 1> : load_elements<decltype(zero), 1>;
    return is_store ? store_elements<Unsigned, 0> : load_elements<decltype(zero), 0>;
  });
  const Access plain = is_store ? Access::kWrite : Access::kRead;
  const Access ordered = is_store ? Access::kAtomicWrite : Access::kAtomicRead;
  Instruction& instruction = decoder.emit(handler, {});
  if (elements == 1 && !is_ordered && !is_store && names_parameter(decoder, address, type)) {
    instruction.run = for_any_integer(type.is_integer() ? type : storage_of(type),
                                      [](auto zero) -> Handler { return load_parameter<decltype(zero)>; });
    decoder.note_invariant(1);
  } else if (elements == 1 && !is_ordered && type.bytes() == 4 && (is_store || !type.is_signed())) {
    if (const Handler quicker = find_word_access(address.space, is_store))
      instruction.inner = std::exchange(instruction.run, quicker);
  }
  instruction.rows = rows;
  instruction.immediate = address.offset;
  instruction.variant = std::bit_cast<uint32_t>(MemoryOptions{address.space, is_ordered ? ordered : plain, elements});
  if (is_ordered) decoder.emit(Control::kPausePoint);
}

// The copy is done at once, so there is nothing to commit or wait for.
void decode_async_copy(Decoder& decoder, Statement& statement) {
  if (statement.take_one_of({"commit_group", "wait_group", "wait_all"})) return;
  if (statement.take("mbarrier")) return decode_copy_arrival(decoder, statement);
  const bool has_policy = statement.take("L2::cache_hint");
  take_cache_hints(statement);
  if (statement.take_space() != Space::kShared || statement.take_space() != Space::kGlobal) throw NotModelled("");
  const uint64_t size = is_number(statement[2].text) ? parse_integer(statement[2].text) : 0;
  if (size != 4 && size != 8 && size != 16) throw NotModelled("");
  const bool has_source_size = statement.size() - has_policy > 3;
  Row available = decoder.source(statement[has_source_size ? 3 : 2]);
  if (has_source_size && decoder.is_predicate(statement[3])) {
    available =
        decoder.compute(lanewise([](bool ignore_source) { return ignore_source ? 0 : UINT32_MAX; }), {available});
  }
  const auto full_address = [&](size_t index, Space space) { return decoder.full_address(statement[index], space); };
  decoder.emit(copy_to_shared, {full_address(0, Space::kShared), full_address(1, Space::kGlobal), available}).variant =
      size;
}

}  // namespace

bool take_ordering(Statement& statement) {
  statement.take_one_of({"cta", "cluster", "gpu", "sys"});
  statement.take_one_of({"weak", "mmio"});
  return statement.take_one_of({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}).has_value();
}

void take_cache_hints(Statement& statement) {
  statement.take("nc");
  statement.take_one_of({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  statement.take_prefixed("L1::");
  statement.take_prefixed("L2::");
}

bool decode_memory(Decoder& decoder, Statement& statement) {
  const std::string_view opcode = statement.opcode();
  if (opcode == "ld" || opcode == "ldu" || opcode == "st") {
    decode_access(decoder, statement, opcode == "st");
  } else if (opcode == "cp" && statement.take("async")) {
    decode_async_copy(decoder, statement);
  } else if (opcode == "createpolicy") {
    statement.take_prefixed("");
    decoder.move(decoder.destination(statement[0]), decoder.constant(0));
  } else if (opcode == "membar" || opcode == "fence" || opcode == "prefetch" || opcode == "prefetchu") {
    statement.take_prefixed("");
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
