"""Runs modules of CPython's own test suite, without the tests that docs/python.md lists."""

import sys
import unittest

LEFT_OUT = ("test_hang_global_shutdown_lock",)


def cases(suite):
    for test in suite:
        yield from cases(test) if isinstance(test, unittest.TestSuite) else [test]


if __name__ == "__main__":
    everything = cases(unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:]))
    chosen = unittest.TestSuite(test for test in everything if not any(word in test.id() for word in LEFT_OUT))
    sys.exit(not unittest.TextTestRunner(verbosity=2).run(chosen).wasSuccessful())
