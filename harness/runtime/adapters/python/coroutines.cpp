// The tasks of an event loop that waits for ever. Its thread's own stack shows only the loop.
#include "runtime/adapters/python/gil.h"
#include "runtime/adapters/python/objects.h"
#include "runtime/core/steps.h"

namespace rankle::runtime::python {
namespace {

// Gives a tuple of tasks. Each is its name and then its frames, as (file, function, line), outermost first.
constexpr const char* kListTasks = R"(
(lambda asyncio, chain: () if asyncio is None or asyncio._get_running_loop() is None else tuple(sorted(
    (task.get_name(), *chain(chain, task.get_coro())) for task in asyncio.all_tasks())))(
  __import__("sys").modules.get("asyncio"),
  lambda chain, awaited: () if (frame := getattr(awaited, "cr_frame", None)) is None else
    ((frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno), *chain(chain, awaited.cr_await)))
)";
constexpr long kMostTasks = 32;

world::TextId text_at(Object* tuple, long index) {
  const char* letters = interpreter.utf8(interpreter.tuple_item(tuple, index));
  return the_world().journal().intern(letters != nullptr ? letters : "?");
}

void note_task(Object* task) {
  world::Journal& journal = the_world().journal();
  Frames frames;
  for (long index = interpreter.size(task) - 1; index > 0 && !frames.full(); --index) {
    Object* frame = interpreter.tuple_item(task, index);
    frames.push_back({text_at(frame, 0), text_at(frame, 1),
                      static_cast<uint64_t>(interpreter.to_long(interpreter.tuple_item(frame, 2)))});
  }
  journal.add(world::Note{.kind = world::NoteKind::kEvidence,
                          .actor = the_world().current(),
                          .text = journal.intern(Text("its task ", journal.text(text_at(task, 0)), " awaits here")),
                          .stack = journal.intern(frames)});
}

bool is_in_selector(Frame frame) {
  Text<1024> file("");
  if (frame) append_text(frame.file(), file);
  return file.view().ends_with("/selectors.py");
}

}  // namespace

void describe_tasks() {
  auto* thread = const_cast<ThreadState*>(live_thread_state());
  if (!is_in_selector(Frame::innermost(thread)) || !is_gil_free()) return;
  hide_steps(true);  // The schedule is over.
  interpreter.restore_thread(thread);
  Object* tasks = evaluate(kListTasks);
  for (long index = 0; tasks != nullptr && index < std::min(interpreter.size(tasks), kMostTasks); ++index)
    note_task(interpreter.tuple_item(tasks, index));
  interpreter.clear_error();
  interpreter.save_thread();
  hide_steps(false);
}

}  // namespace rankle::runtime::python
