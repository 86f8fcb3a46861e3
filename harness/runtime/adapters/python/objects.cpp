#include "runtime/adapters/python/objects.h"

namespace rankle::runtime::python {
namespace {

world::StackId raised_at;
ActorId raised_by = kNone;

bool is_thread_start(Frame frame) {
  Text<1024> place("");
  append_text(frame.file(), place);
  append_text(frame.function(), place << ":");
  return place.view().ends_with("/threading.py:start");
}

}  // namespace

Object* evaluate(const char* expression) {
  constexpr int kExpression = 258;  // Py_eval_input
  Object* names = interpreter.new_dictionary();
  Object* value = interpreter.evaluate(expression, kExpression, names, names, nullptr);
  interpreter.release(names);
  return value;
}

void name_new_thread(Frame creator) {
  if (creator && is_thread_start(creator)) {
    the_world().name_actor(the_world().actors().size() - 1, Attribute(creator.first_argument(), "_name").text());
  }
}

void keep_traceback(Object* traceback) {
  Frames frames;
  // Each entry holds the next, and the caller holds the first. The list ends with None, which has no frame.
  for (; !frames.full(); traceback = Attribute(traceback, "tb_next").get()) {
    const Attribute frame(traceback, "tb_frame");
    const Attribute code(frame.get(), "f_code");
    if (code.get() == nullptr) break;
    frames.push_back({Attribute(code.get(), "co_filename").text(), Attribute(code.get(), "co_name").text(),
                      Attribute(traceback, "tb_lineno").number()});
  }
  std::reverse(frames.begin(), frames.end());
  raised_at = frames.empty() ? 0 : the_world().journal().intern(frames);
  raised_by = the_world().current();
}

bool has_raised() { return raised_by == the_world().current(); }

bool last_traceback(Frames& frames) {
  const world::World& world = the_world();
  const bool exits = world.scene().actors[world.current()].op.kind == OpKind::kExit;
  if (raised_at == 0 || !has_raised() || !exits) return false;
  frames.assign(world.journal().stack(raised_at));
  return true;
}

}  // namespace rankle::runtime::python
