"""Two ranks load one extension, and the first is killed. The other must still get its library.

rankle run --ranks 2 --fault kill:rank=0 --schedules 100 -- python killed_builder.py installed
"""

import extension

loader = extension.loader_from_arguments(__doc__)
assert extension.load(loader).f() == 2
