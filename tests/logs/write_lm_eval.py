"""Writes lm_eval/ with the real harness and its dummy model. Run it in this folder."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

# The dummy model draws its likelihoods at random, and always answers "lol".
DATA = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "sums.jsonl"}}}
DATA |= {"test_split": "test", "doc_to_text": "{{a}}+{{b}}="}
CHOICE = {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "gold"}
SAY = {"output_type": "generate_until", "doc_to_target": "word"}


def scores(*names):
    return {"metric_list": [{"metric": name} for name in names]}


def keeping(name, pattern):
    steps = [{"function": "regex", "regex_pattern": pattern}, {"function": "take_first"}]
    return {"name": name, "filter": steps}


TASKS = {
    "add_small": CHOICE | scores("acc", "acc_norm"),
    "add_large": CHOICE | scores("acc") | {"doc_to_text": "{{a}}0+{{b}}0="},
    "say": SAY
    | scores("exact_match")
    | {"filter_list": [keeping("strict", "(lo)"), keeping("loose", "(l.*)")]},
    "translate": SAY | scores("bleu"),
    "predict": {"output_type": "loglikelihood", "doc_to_target": "word"}
    | scores("perplexity", "acc"),
}
GROUP = {"group": "add", "task": ["add_small", "add_large"]}
GROUP["aggregate_metric_list"] = [{"metric": "acc", "weight_by_size": True}]
RUNS = [
    ("pair", "toy/old", "add,say", "--seed=1"),
    ("pair", "toy/new", "add,say", "--seed=2"),
    ("limited", "toy/old", "add_large", "--limit=3"),
    ("not_means", "toy/old", "translate,predict", "--seed=1"),
]


def questions():
    for k in range(8):
        a, b = random.randrange(9), random.randrange(9)
        choices, word = [str(a + b), "none of these"], ["lol", "lo", "lol"][k % 3]
        yield {"a": a, "b": b, "choices": choices, "gold": 0, "word": word, "level": k % 2 + 1}


def write(out):
    random.seed(0)
    Path("sums.jsonl").write_text("\n".join(map(json.dumps, questions())))
    Path("tasks").mkdir()
    Path("tasks/add.yaml").write_text(json.dumps(GROUP))
    for name, task in TASKS.items():
        Path(f"tasks/{name}.yaml").write_text(json.dumps({"task": name} | DATA | task))
    for folder, model, tasks, flag in RUNS:
        command = [sys.executable, "-m", "lm_eval", "--model=dummy", f"--tasks={tasks}", flag]
        command += [f"--model_args=pretrained={model}", "--include_path=tasks", "--log_samples"]
        subprocess.run([*command, f"--output_path=out/{folder}"], check=True)
    for file in Path("out").rglob("results_*.json"):  # without what describes the machine
        results = json.loads(file.read_text().replace(f"{Path.cwd()}/", ""))
        file.write_text(json.dumps(results | {"pretty_env_info": ""}))
    shutil.copytree("out", out)


if __name__ == "__main__":
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    out = Path("lm_eval").absolute()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write(out)
