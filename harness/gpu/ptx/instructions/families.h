// The families of instructions, each in the file of its name, and the steps that they lend each other.
// Meanings follow the "Instruction Set" chapter of NVIDIA's PTX ISA.
#pragma once

#include "gpu/ptx/decoder.h"

namespace rankle::ptx {

// Each returns false, having taken and emitted nothing, if the statement is not of its family.
bool decode_atomic(Decoder& decoder, Statement& statement);
bool decode_bits(Decoder& decoder, Statement& statement);
bool decode_compare(Decoder& decoder, Statement& statement);
bool decode_control(Decoder& decoder, Statement& statement);
bool decode_convert(Decoder& decoder, Statement& statement);
bool decode_float(Decoder& decoder, Statement& statement);
bool decode_integer(Decoder& decoder, Statement& statement);
bool decode_matrix(Decoder& decoder, Statement& statement);
bool decode_mbarrier(Decoder& decoder, Statement& statement);
bool decode_memory(Decoder& decoder, Statement& statement);
bool decode_move(Decoder& decoder, Statement& statement);
bool decode_texture(Decoder& decoder, Statement& statement);
bool decode_warp(Decoder& decoder, Statement& statement);
bool decode_wmma(Decoder& decoder, Statement& statement);

// builtins.cpp: the handler of a call of a function that CUDA itself provides, or null.
Handler find_builtin(std::string_view name, const CallSite& site);

// device_runtime.cpp: the same for malloc, free and the CUDA runtime's calls from the device.
Handler find_runtime_call(std::string_view name, const CallSite& site);

// matrix.cpp: an instruction that a whole warp executes together, with a list of rows that hold its fragments.
Instruction& emit_for_warp(Decoder& decoder, Statement& statement, Handler handler, std::vector<Row> rows, Row offered);
std::span<const Row> fragments(const Step& step, const Instruction& instruction);
std::vector<Row> destinations(Decoder& decoder, const Operand& operand, size_t count);
// A double holds every element exactly, and every sum of products of integers. Only s32 saturates.
double value_of_element(uint64_t bits, Type type);
uint64_t bits_of_element(double value, Type type, bool saturate);

// mbarrier.cpp: the rest of `cp.async.mbarrier`.
void decode_copy_arrival(Decoder& decoder, Statement& statement);

// special.cpp
std::optional<Row> read_special_register(Decoder& decoder, std::string_view name);

// integer.cpp
Handler add_integers();

// memory.cpp
bool take_ordering(Statement& statement);  // True if the access is volatile or has memory-order semantics.
void take_cache_hints(Statement& statement);

// move.cpp
Row window_of(Decoder& decoder, Space space);  // What turns an address in `space` into a generic one.
Row element_of(Decoder& decoder, Row packed, uint32_t index, uint32_t bits);
Row pack(Decoder& decoder, Row low, Row high, uint32_t bits);

// convert.cpp
std::optional<Rounding> take_rounding(Statement& statement);
void apply_rounding(Instruction& instruction, Rounding rounding);
Row to_double(Decoder& decoder, Row value, Type type);
Row from_double(Decoder& decoder, Row value, Type type, Rounding rounding, bool saturate = false);
Row flush_subnormal(Decoder& decoder, Row value, Type type);
Row clamp_to_unit(Decoder& decoder, Row value);   // Of a double.
Row clamp_negative(Decoder& decoder, Row value);  // Of a double.

// For plain loads and stores of one 32-bit word. Null where the general handler is as quick.
Handler find_word_access(Space space, bool is_store);

}  // namespace rankle::ptx
