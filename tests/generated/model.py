"""What POSIX and Python allow a small program to do, worked out with nothing of rankle's.

An actor is a function that yields atomic actions. An action takes the state, a dictionary, and gives each way in which
it can happen as (changes, result); none if it has to wait. The search tries every order.
"""

from collections import defaultdict


def read(name):
    return lambda state: [({}, state[name])]


def write(name, value):
    return lambda state: [({name: value}, None)]


def update(name, change):
    """Its result is the old value."""
    return lambda state: [({name: change(state[name])}, state[name])]


def acquire(lock):
    return lambda state: [] if state[lock] else [({lock: 1}, None)]


def try_acquire(lock):
    return lambda state: [({lock: 1}, int(not state[lock]))]


def join_queue(queue, actor, **more):
    return lambda state: [({queue: (*(state[queue] or ()), actor), **more}, None)]


def leave_queue(queue, actor):
    """1 if the actor was woken. Its timeout is so long that it can pass only after a moment at which all waited."""

    def action(state):
        waiters = state[queue] or ()
        if actor not in waiters:
            return [({}, 1)]
        return [({queue: tuple(other for other in waiters if other != actor)}, 0)] if state["late"] else []

    return action


def wake_one(queue):
    def action(state):
        waiters = state[queue] or ()
        return [({queue: waiters[:n] + waiters[n + 1 :]}, 1) for n in range(len(waiters))] or [({}, 0)]

    return action


def resume(actor, results):
    """The action after those that gave `results`, or what the actor has seen if it has ended."""
    running = actor()
    try:
        action = next(running)
        for result in results:
            action = running.send(result)
    except StopIteration as end:
        return end.value
    return action


def explore(actors, conclude, surroundings=lambda state: []):
    """Returns all outcomes, and whether a timeout can pass. `surroundings` gives changes that may come at any time."""
    outcomes, seen, times_out = set(), set(), False
    pending = [({}, ((),) * len(actors))]
    while pending:
        values, pasts = pending.pop()
        key = (frozenset(item for item in values.items() if item[1]), pasts)
        if key in seen:
            continue
        seen.add(key)
        state = defaultdict(int, values)
        upcoming = [resume(actor, past) for actor, past in zip(actors, pasts, strict=True)]
        if not any(map(callable, upcoming)):
            outcomes.add(conclude(upcoming, state))
            continue
        moves = [
            (values | changes, (*pasts[:n], (*pasts[n], result), *pasts[n + 1 :]))
            for n, action in enumerate(upcoming)
            if callable(action)
            for changes, result in action(state)
        ]
        if not moves:
            assert not state["late"], "the generator wrote a program that can hang"
            times_out = True
            moves = [(values | {"late": 1}, pasts)]
        pending += moves + [(values | changes, pasts) for changes in surroundings(state)]
    return outcomes, times_out
