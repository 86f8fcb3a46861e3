"""Random programs for interpreter.cpp, which says what each letter does, and their meaning under POSIX."""

from functools import partial

from model import acquire, explore, join_queue, leave_queue, read, try_acquire, update, wake_one, write

# A program draws its operations from one family, so that they meet. The first letter of an actor is t or p.
FAMILIES = ["MMmPp", "LLlFF", "WWSSB", "UUVV", "KKbugg", "CXEN", "AARM", "DOOo", "ZZMCE", "MLFCXPpAR"]
ONLY_IN_THREADS = "LlFbug"
# With more of these a proof would take many thousands of schedules. Further ones become another letter.
MOST = {"W": (2, "S"), "F": (1, "L"), "Z": (1, "E")}


def generate(random):
    family = random.choice(FAMILIES)
    actors = []
    count = 2 if "Z" in family else random.choice([2, 2, 3])
    for _ in range(count):
        operations = ""
        for letter in random.choices(family, k=random.randint(1, 2 if count == 2 else 1)):
            most, instead = MOST.get(letter, (9, letter))
            operations += letter if "".join([*actors, operations]).count(letter) < most else instead
        operations = "".join(operations.partition("D")[:2])  # An actor ends at D.
        actors.append(("t" if set(operations) & set(ONLY_IN_THREADS) else random.choice("tp")) + operations)
    return actors


def with_lock(lock, me, tries):
    if tries and not (yield try_acquire(lock)):
        return 9
    if not tries:
        yield acquire(lock)
    last = yield update(f"{lock} user", lambda _: me)
    yield write(lock, 0)
    return last


def with_robust_lock(tries):
    """The lock is 1 while it is held, and 2 when it is abandoned."""
    before = yield lambda state: [({"robust": 1}, state["robust"])] if tries or state["robust"] != 1 else []
    if before != 1:
        yield write("robust", 0)
    return before


def operate(letter, me):
    match letter:
        case "M" | "m" | "L" | "l":
            return (yield from with_lock(letter.upper(), me, letter.islower()))
        case "F":
            return (yield lambda state: [({}, 9 if state["L"] else state["L user"])])
        case "P":
            yield update("semaphore", lambda count: count + 1)
        case "p":
            return min((yield update("semaphore", lambda count: max(count - 1, 0))), 1)
        case "W":
            yield acquire("M")
            yield join_queue("condition", me, M=0)
            woken = yield leave_queue("condition", me)
            yield acquire("M")
            yield write("M", 0)
            return woken
        case "S":
            yield wake_one("condition")
        case "B":
            yield write("condition", ())
        case "U":
            yield join_queue("futex", me)
            return (yield leave_queue("futex", me))
        case "V":
            return (yield wake_one("futex"))
        case "K":
            yield write("pending", 1)
        case "b" | "u":
            yield write(("accepts", me), int(letter == "u"))
        case "g":
            return (yield read(("handled", me)))
        case "C":
            return 1 - (yield update("file", lambda _: 1))
        case "X":
            return (yield update("file", lambda _: 0))
        case "E":
            return (yield read("file"))
        case "N":
            return (yield update("file", lambda _: 0))
        case "A":
            yield write("last byte", me)
        case "R":
            return (yield read("last byte"))
        case "D":
            yield lambda state: [] if state["robust"] == 1 else [({"robust": 1}, None)]
            yield write("robust", 2)
        case "O" | "o":
            return (yield from with_robust_lock(letter == "o"))
    return 0


def run_actor(text, me, takes_signals):
    seen = []
    if takes_signals:
        yield write(("accepts", me), 1)
    for letter in text[1:]:
        seen.append((yield from operate(letter, me)))
    if takes_signals:
        yield write(("accepts", me), 0)
        seen.append((yield read(("handled", me))))
    return "".join(map(str, seen))


def allowed(program):
    has_signals = any("K" in text for text in program)
    actors = [partial(run_actor, text, me, has_signals and text[0] == "t") for me, text in enumerate(program, 1)]

    def deliveries(state):
        takers = [me for me in range(1, len(program) + 1) if state["pending"] and state["accepts", me]]
        return [{"pending": 0, ("handled", me): state["handled", me] + 1} for me in takers]

    return explore(actors, lambda seen, state: " ".join([*seen, str(state["pending"])]), deliveries)
