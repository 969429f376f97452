"""The script that turns saved benchmark runs into the manual's tables."""

import json

from benchmarks import ratios


def saved_run(path, *sides):
    timed = [
        {"group": case, "stats": {"min": seconds}, "extra_info": {"share": 1, "usual": None} | info}
        for case, seconds, info in sides
    ]
    path.write_text(json.dumps({"benchmarks": timed}), encoding="utf-8")
    return ratios.read(path)


def test_a_ratio_is_the_fastest_peers_in_the_worst_run(tmp_path):
    runs = [
        saved_run(
            tmp_path / "run.json",
            ("AUC", ours, {"peer": "fastevals"}),
            ("AUC", 1, {"peer": "scaled", "share": 0.1}),
            ("AUC", whole, {"peer": "whole"}),
        )
        for ours, whole in [(1, 5), (2, 6), (3, 12)]
    ]
    assert list(ratios.worst_rows(ratios.beside_peers, runs)) == [
        ["AUC", "2 s", "whole, 6 s", "**3.0x**", "scaled, 3.3x"]
    ]


def test_a_cost_is_the_highest_of_the_runs(tmp_path):
    runs = [
        saved_run(
            tmp_path / "run.json",
            ("plain", plain, {"peer": "fastevals"}),
            ("weights", weighted, {"peer": "fastevals", "usual": "plain"}),
        )
        for plain, weighted in [(4, 8), (2, 7), (1, 3)]
    ]
    assert list(ratios.worst_rows(ratios.beside_usual, runs)) == [
        ["weights", "7 s", "plain", "3.5x"]
    ]
