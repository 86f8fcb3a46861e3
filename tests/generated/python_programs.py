"""Random Python programs of two threads, and what the language allows them to do."""

from functools import partial

from model import acquire, explore, read, try_acquire, update, write

# An installed package, whose race lies two calls deep.
PACKAGE = """
total = 0
def plus_one(value): return value + 1
def update():
    global total
    total = plus_one(total)
def add(): update()
"""

PROLOGUE = """
import os, queue, sys, tempfile, threading
import installed
total = 0
lock, event, items, seen = threading.Lock(), threading.Event(), queue.Queue(), ["", ""]
folder = os.path.join(tempfile.gettempdir(), f"folder-{os.getpid()}")
def plus_one(value): return value + 1
"""

EPILOGUE = """
other = threading.Thread(target=actor1)
other.start()
actor0()
other.join()
with open(sys.argv[1], "a") as outcomes: outcomes.write(f"{seen[0]} {seen[1]} {total} {installed.total}\\n")
os._exit(0)
"""

STATEMENTS = {
    "add": "total += 1",
    "add by call": "total = plus_one(total)",
    "add under lock": "with lock: total = plus_one(total)",
    "add in package": "installed.add()",
    "look": "saw += f'{total}'",
    "try lock": "if lock.acquire(False): lock.release()\n    else: saw += 'b'",
    "set": "event.set()",
    "is set": "saw += f'{event.is_set():d}'",
    "put": "items.put(1)",
    "get": "try: items.get_nowait()\n    except queue.Empty: saw += 'e'",
    "make folder": "try: os.mkdir(folder)\n    except FileExistsError: saw += 'x'",
}
LONG = {"add under lock", "add in package", "try lock", "set", "put", "get", "make folder"}
FAMILIES = [
    ["add", "add by call", "look"],
    ["add under lock", "add by call", "try lock"],
    ["add in package", "add"],
    ["set", "is set", "add", "look"],
    ["put", "get", "add", "look"],
    ["make folder", "add", "look"],
]


def generate(random):
    family = random.choice(FAMILIES)
    program = [random.choices(family, k=random.randint(1, 2)) for _ in range(2)]
    # A proof tries every order of the two threads' switch points. Two long statements against one would take minutes.
    if all(LONG.intersection(names) for names in program):
        return [names[:1] if LONG.issuperset(names) else names for names in program]
    return program


def source_of(program):
    text = PROLOGUE
    for me, names in enumerate(program):
        lines = ["global total", "saw = ''", *(STATEMENTS[name] for name in names), f"seen[{me}] = saw"]
        text += f"def actor{me}():\n" + "".join(f"    {line}\n" for line in lines)
    return text + EPILOGUE


def add_in_two_steps(name):
    yield write(name, (yield read(name)) + 1)


def run_statement(name):
    match name:
        case "add":  # CPython does not hand the GIL over within it.
            yield update("total", lambda total: total + 1)
        case "add by call":
            yield from add_in_two_steps("total")
        case "add under lock":
            yield acquire("lock")
            yield from add_in_two_steps("total")
            yield write("lock", 0)
        case "add in package":
            yield from add_in_two_steps("package")
        case "look":
            return str((yield read("total")))
        case "try lock":
            if not (yield try_acquire("lock")):
                return "b"
            yield write("lock", 0)
        case "set":
            yield write("event", 1)
        case "is set":
            return str((yield read("event")))
        case "put":
            yield update("items", lambda count: count + 1)
        case "get":
            return "" if (yield update("items", lambda count: max(count - 1, 0))) else "e"
        case "make folder":
            return "x" if (yield update("folder", lambda _: 1)) else ""
    return ""


def run_actor(names):
    saw = ""
    for name in names:
        saw += yield from run_statement(name)
    return saw


def allowed(program):
    actors = [partial(run_actor, names) for names in program]
    return explore(actors, lambda seen, state: f"{seen[0]} {seen[1]} {state['total']} {state['package']}")
