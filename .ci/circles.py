"""Fail if modules import each other in a circle, also for types or inside a function.

import-linter's `acyclic_siblings` misses a package's `__init__` in a circle with its own module.
"""

import graphlib
import sys

import grimp

graph = grimp.build_graph(sys.argv[1], cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    graphlib.TopologicalSorter(imports).prepare()
except graphlib.CycleError as error:
    sys.exit(f"An import circle: {' imports '.join(reversed(error.args[1]))}")
