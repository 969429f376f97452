"""Writes inspect/ with the real harness and a mock model. Run it in this folder."""

import os
import random
import shutil
import signal
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Score, accuracy, mean, scorer, std, stderr
from inspect_ai.solver import solver


def draws(state):
    return random.Random(f"{state.model} {state.sample_id} {state.epoch}")


@solver
def answer(trouble=None):
    async def solve(state, generate):
        if state.sample_id == 3 and trouble == "error":
            raise RuntimeError("no answer")
        if state.sample_id == 3 and trouble == "interrupt":
            os.kill(os.getpid(), signal.SIGINT)
            await anyio.sleep(30)
        if state.sample_id == 3 and trouble == "crash":
            os._exit(0)
        return state

    return solve


def grader(name, metrics, value):
    @scorer(metrics=metrics, name=name)
    def make():
        async def score(state, target):
            return Score(value=value(draws(state)))

        return score

    return make()


passed = grader("passed", [accuracy(), stderr()], lambda draw: draw.choice("CI"))
letter = grader("letter", [accuracy()], lambda draw: draw.choice("CIPN"))
spread = grader("spread", [std()], lambda draw: draw.random())
listed = grader("listed", [], lambda draw: [draw.random(), draw.random()])
rubric = grader(
    "rubric",
    {"*": [mean()]},
    lambda draw: {"style": draw.randrange(5), "safe": draw.choice(["yes", "no"])},
)


def task(name, scorers=passed, trouble=None, **options):
    def question(k):  # two are long, or are messages, which a log's summaries spell otherwise
        text = f"What is  {k} + {k}?" + " Think\nagain." * 600 * (k == 1)
        return [ChatMessageUser(content=text)] if k == 2 else text

    samples = [
        Sample(question(k), target=str(2 * k), metadata={"level": k % 2 + 1}) for k in range(6)
    ]
    return Task(samples, solver=answer(trouble), scorer=scorers, name=name, **options)


def run(folder, tasks, model="old", **options):
    if not os.fork():  # so that a run may crash
        options |= {"display": "none", "max_samples": 1, "log_buffer": 1}
        try:
            eval(tasks, model=f"mockllm/{model}", log_dir=f"out/{folder}", **options)
        finally:
            os._exit(0)
    os.wait()


def write(out):
    run("pair", [task("add", epochs=3), task("grade", letter)])
    run("pair", task("add", epochs=3), "new")
    run("pair", task("grade", letter), "new", log_format="json")
    run("scores", task("add", [letter, rubric, spread, listed], epochs=2))
    run("reducers", task("add", epochs=Epochs(3, ["max", "pass_at_2", "mean"])))
    run("best", task("add", epochs=Epochs(2, "max")))
    run("limited", task("add"), limit=4)
    run("errors", task("add", trouble="error"), fail_on_error=False)
    run("failed", task("add", trouble="error"))
    run("cancelled", task("add", trouble="interrupt"), log_samples=False)
    run("crashed", task("add", trouble="crash"))
    run("no_samples", task("add"), log_samples=False)
    shutil.copytree("out", out)


if __name__ == "__main__":
    # A traceback, or a cancelled sample, would hold the paths of the machine.
    import inspect_ai.log._log

    inspect_ai.log._log.format_traceback = lambda *_: ("", "")
    out = Path("inspect").absolute()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write(out)
