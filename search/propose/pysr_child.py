"""Runs PySR for `pysr.py`, under any interpreter that has it. It cannot import this package.

Each line of input is a JSON question, and gets one line of JSON in answer.
"""

import importlib
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any

SEARCH = {
    "maxsize": 20,
    "maxdepth": 8,
    "populations": 15,
    "niterations": 40,
    "timeout_in_seconds": 60,
    "precision": 64,
    "print_precision": 8,
    "deterministic": True,
    "random_state": 0,
    "verbosity": 0,
    "progress": False,
    "update": False,
}


def answer(pysr: Any, numpy: Any, question: Any) -> Any:
    # One core, since the beam has the others. The option was renamed in PySR 1.0.
    renamed = "parallelism" in inspect.signature(pysr.PySRRegressor).parameters
    serial = {"parallelism": "serial"} if renamed else {"procs": 0, "multithreading": False}
    model = pysr.PySRRegressor(**SEARCH, **question["operators"], **serial)
    columns, target = numpy.array(question["columns"]).T, numpy.array(question["target"])
    model.fit(columns, target, variable_names=question["names"])
    return [str(text) for text in model.equations_["equation"]]


def main() -> None:
    # Julia prints, and reads the keyboard, so the two pipes are moved out of its way.
    questions, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # The file beside this one is also called pysr.
    here = Path(__file__).resolve().parent
    sys.path[:] = [str(Path(p).resolve()) for p in sys.path if Path(p).resolve() != here]
    os.chdir(sys.argv[1])

    def say(**message: Any) -> None:
        print(json.dumps(message), file=answers, flush=True)

    say(started=True)
    try:
        pysr, numpy = importlib.import_module("pysr"), importlib.import_module("numpy")
        say(ready=True)
        for line in questions:
            say(equations=answer(pysr, numpy, json.loads(line)))
    except Exception as error:
        say(error=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
