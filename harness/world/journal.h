// What a schedule leaves for its report: steps, stacks, notes and output. The explorer reads it from another address,
// so it holds indexes and no pointers.
#pragma once

#include <span>
#include <string_view>

#include "trace/fixed_vector.h"
#include "trace/op.h"

namespace rankle::world {

using trace::ActorId;
using trace::FixedVector;
using trace::kNone;
using trace::Nanos;
using trace::ObjectId;

using TextId = uint32_t;   // 0 is the empty text.
using StackId = uint32_t;  // 0 is no stack.

struct RawFrame {
  TextId file = 0;      // The executable, library or Python source.
  TextId function = 0;  // Only a Python frame has one.
  uint64_t place = 0;   // The address less the module's load bias, within the instruction; for Python, the line.
};

struct StepRecord {
  uint64_t index;
  Nanos time;
  ActorId actor;
  trace::OpKind kind;
  bool preempts;
  ObjectId object;
  TextId call;
  TextId detail;
  StackId stack;
};

enum class NoteKind : uint8_t {
  kRemark,         // text. A sentence for the report, kept for passes too.
  kEvidence,       // text, actor, stack
  kWait,           // actor, text (the call), other_text or object (what for), stack, number (since), flag (it polls)
  kBlocker,        // actor. Belongs to the last kWait.
  kStall,          // actor, text (the call), stack, number (waited), flag (it ended), other_text and other_stack (the
                   // collective), advice
  kAbsentRank,     // rank, actor, text (what it does, if known). Belongs to the last kStall.
  kRankOperation,  // rank, number (sequence), text, stack, flag (it differs)
  kAdvice,         // text. The usual fix.
  kUnsteadyInput,  // text. A file that the program opened, and that need not read the same in the next run.
};

// The raw form of the parts of a trace::Finding.
struct Note {
  NoteKind kind = NoteKind::kRemark;
  bool flag = false;
  ActorId actor = kNone;
  ObjectId object = kNone;
  int32_t rank = 0;
  int64_t number = 0;
  TextId text = 0;
  StackId stack = 0;
  TextId other_text = 0;
  StackId other_stack = 0;
  TextId advice = 0;
};

// Whether a bug could lie in what a run leaves unsearched. If so, no search of that run is a proof.
enum class Risk : uint8_t { kHarmless, kCouldHideBug };

struct Gap {
  TextId what;
  Risk risk;
  bool operator==(const Gap&) const = default;
};

class Journal {
 public:
  static constexpr uint32_t kKeptSteps = 1 << 17;
  static constexpr uint32_t kKeptOutput = 1 << 18;
  static constexpr uint32_t kMostNotes = 1 << 19;

  // Equal texts get one id, and so do equal stacks. A full journal gives 0.
  TextId intern(std::string_view text);
  StackId intern(std::span<const RawFrame> frames);
  std::string_view text(TextId id) const;
  std::span<const RawFrame> stack(StackId id) const;

  void add(const Note& note);
  void remark(std::string_view sentence);                                 // Once, however often it is called.
  std::span<const TextId> remarks_ever() const { return remarks_ever_; }  // In any schedule.
  std::span<const Note> notes() const { return notes_; }

  // Declares something that the search leaves out, in one sentence. It is kept once, and for all schedules.
  void note_unsearched(std::string_view sentence, Risk risk);
  std::span<const Gap> unsearched() const { return unsearched_; }
  // Code whose atomics are no scheduling points. The explorer looks whether it has any.
  void note_plain_module(std::string_view path);
  std::span<const TextId> plain_modules() const { return plain_modules_; }

  void add(const StepRecord& step) { steps_[step_count_++ % kKeptSteps] = step; }
  StepRecord& last_step() { return steps_[(step_count_ - 1) % kKeptSteps]; }
  uint64_t kept_steps() const { return std::min<uint64_t>(step_count_, kKeptSteps); }
  const StepRecord& kept_step(uint64_t n) const { return steps_[(step_count_ - kept_steps() + n) % kKeptSteps]; }

  void print(std::string_view bytes);
  // The end of the output, in two parts because it is kept in a ring.
  std::pair<std::string_view, std::string_view> output() const;

  struct Mark {
    uint32_t notes;
    uint64_t steps;
    uint64_t output;
  };
  Mark mark() const { return {notes_.size(), step_count_, output_size_}; }
  // Forgets what came after the mark. Interned texts and stacks stay.
  void rewind(const Mark& mark);

  // What a run without details has written.
  struct Copy {
    FixedVector<Note, kMostNotes> notes;
    char output[kKeptOutput];
  };
  void save(Copy& copy) const;
  void restore(const Copy& copy, const Mark& mark);

 private:
  uint32_t intern_bytes(const void* bytes, uint32_t size);

  uint64_t step_count_;
  uint64_t output_size_;
  FixedVector<Note, kMostNotes> notes_;
  FixedVector<TextId, 256> remarks_ever_;
  FixedVector<Gap, 256> unsearched_;
  FixedVector<TextId, 1024> plain_modules_;
  uint32_t buckets_[1 << 16];
  FixedVector<uint64_t, 1 << 25> pool_;
  StepRecord steps_[kKeptSteps];
  char output_[kKeptOutput];
};

}  // namespace rankle::world
