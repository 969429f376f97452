"""Writes trec/: toy runs and grades, and what the real trec_eval says. Run it in this folder."""

import random
import subprocess
from pathlib import Path

MEASURES = "map map_cut.5 ndcg ndcg_cut.5 P.5 recall.5 recip_rank success.1"
# Ids that are equal as numbers, or whose order as numbers is not that as text.
QUERIES, DOCUMENTS = ["1", "01", "2", "10", "3", "4"], ["7", "07", "10", "9", *"aAbBcdefé"]
# The last two are equal as float32.
SCORES = ["3", "3.0", "-1.5", "2e-1", "+4", "0", "-0", "1.00000001", "1.00000002"]


def write(folder, seed):
    draw = random.Random(seed)
    with open(folder / "qrels.txt", "w", encoding="utf-8") as qrels:
        for query in QUERIES:
            grades = [0, -2] if query == "3" else [-1, 0, 0, 1, 1, 2, 3]
            for document in draw.sample(DOCUMENTS, 8):
                print(query, 0, document, draw.choice(grades), file=qrels)
    for tag, queries in {"old": [*QUERIES[:-1], "99"], "new": QUERIES}.items():
        pairs = [(q, d) for q in queries for d in draw.sample(DOCUMENTS, draw.randint(3, 11))]
        draw.shuffle(pairs)
        lines = (f"{q} Q0\t{d}  0 {draw.choice(SCORES)} {tag}\n" for q, d in pairs)
        (folder / f"{tag}.run").write_text("".join(lines), encoding="utf-8")
        for least in (1, 2):
            command = ["trec_eval", "-c", f"-l{least}", *(f"-m{m}" for m in MEASURES.split())]
            said = subprocess.check_output([*command, "qrels.txt", f"{tag}.run"], cwd=folder)
            (folder / f"{tag}.l{least}.txt").write_bytes(said)


if __name__ == "__main__":
    Path("trec").mkdir()
    write(Path("trec"), seed=0)
