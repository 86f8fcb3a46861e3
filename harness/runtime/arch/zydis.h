// A private copy of the Zydis library.
//
// The dynamic loader would offer its symbols to a program that has a Zydis of its own, and would bind its memset() to a
// sanitizer's. So the runtime maps and relocates the file itself.
#pragma once

#include <Zydis/Zydis.h>

namespace rankle::runtime {

struct Zydis {
  ZydisDecoder decoder;
  decltype(&ZydisDecoderDecodeInstruction) decode_instruction;
  decltype(&ZydisDecoderDecodeOperands) decode_operands;
  decltype(&ZydisRegisterGetClass) register_class;
  decltype(&ZydisRegisterGetId) register_id;
};
extern Zydis zydis;

// Once in each program. Says what is wrong, or returns null.
const char* load_zydis();

}  // namespace rankle::runtime
