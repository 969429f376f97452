"""The fastest plain NumPy that we know for each case. It checks no input and gives no interval."""

from functools import partial
from itertools import combinations

import numpy as np
from scipy.stats import poisson

_BLOCK = 32_768  # rows whose temporaries stay in the cache
ONE_THREAD = 10_000  # the longest dot product that OpenBLAS does not hand to its threads
_POISSON = poisson.ppf((np.arange(2**16) + 0.5) / 2**16, 1)
_POISSON_BYTES = _POISSON.astype(np.uint8)


def _blocks(*columns, size=_BLOCK):
    for start in range(0, len(columns[0]), size):
        yield [column[start : start + size] for column in columns]


def sorted_by_class(y, score):
    positives, negatives = score[y], score[~y]
    positives.sort()
    negatives.sort()
    return positives, negatives


def area_by_two_searches(positives, negatives, below):
    wins = (below.sum() + negatives.searchsorted(positives, "right").sum()) / 2
    return wins / len(positives) / len(negatives)


def _area(positives, negatives, below):
    """Only the positives that tie with a negative need a second search."""
    tied = positives[negatives.take(below, mode="clip") == positives]
    ties = (negatives.searchsorted(tied, "right") - negatives.searchsorted(tied)).sum()
    return (below.sum() + ties / 2) / len(positives) / len(negatives)


def auc(y, score, area=_area):
    positives, negatives = sorted_by_class(y, score)
    return {"roc_auc": area(positives, negatives, negatives.searchsorted(positives))}


auc_by_two_searches = partial(auc, area=area_by_two_searches)


def _areas(positives, negatives):
    """Average precision takes the positives' scores to be distinct."""
    below, hits = negatives.searchsorted(positives), np.arange(len(positives), 0, -1)
    precision = hits / (hits + len(negatives) - below)
    return {"roc_auc": _area(positives, negatives, below), "average_precision": precision.mean()}


def score_report(y, chance):
    positives, negatives = sorted_by_class(y, chance)
    misses = 1 - positives
    return _areas(positives, negatives) | {
        "log_loss": -(np.log(positives).sum() + np.log(1 - negatives).sum()) / len(y),
        "brier": (misses @ misses + negatives @ negatives) / len(y),
    }


def sweep(y, score):
    """The two areas, and the counts and rates at each of the distinct scores."""
    positives, negatives = sorted_by_class(y, score)
    both = np.concatenate([positives, negatives])
    order = both.argsort(kind="stable")[::-1]  # merges the two runs
    tp, flagged = (order < len(positives)).cumsum(), np.arange(1, len(y) + 1)
    fp = flagged - tp
    precision, recall, fpr = tp / flagged, tp / len(positives), fp / len(negatives)
    at_hits = np.flatnonzero(order < len(positives))
    areas = 1 - fpr[at_hits].mean(), precision[at_hits].mean()
    return areas, (both[order], tp, fp, precision, recall, fpr)


def ks(y, score):
    """Among distinct scores, the widest gap is just before or just after a positive."""
    positives, negatives = sorted_by_class(y, score)
    step = 1 / len(positives)
    gaps = negatives.searchsorted(positives) / len(negatives) - np.arange(len(positives)) * step
    return {"ks": max(gaps.max(), step - gaps.min())}


def grouped_auc(y, score, group, area=_area):
    """A radix sort lays each group's negatives, and then its positives, side by side."""
    cell = group.astype(np.uint16) * 2 + y
    parts = np.split(score[cell.argsort(kind="stable")], np.bincount(cell).cumsum()[:-1])
    for part in parts:
        part.sort()
    pairs = zip(parts[1::2], parts[::2], strict=True)
    return {"roc_auc": [area(p, n, n.searchsorted(p)) for p, n in pairs]}


def paired_auc(y, old, new, auc=auc):
    return {"roc_auc": auc(y, new)["roc_auc"] - auc(y, old)["roc_auc"]}


def sliced_auc(y, score, columns):
    """One sort by score, then a radix sort and rank sums for each column and pair. No ties."""
    order = score.argsort()
    y, codes, areas = y[order], [column.astype(np.uint8)[order] for column in columns], []
    for code in [*codes, *(a * (b.max() + 1) + b for a, b in combinations(codes, 2))]:
        sizes, places = np.bincount(code), np.flatnonzero(y[code.argsort(kind="stable")])
        starts = sizes.cumsum() - sizes
        firsts = places.searchsorted(starts)
        hits = np.diff(firsts, append=len(places))
        wins = np.add.reduceat(places, firsts) - hits * starts - hits * (hits - 1) / 2
        areas.append(wins / hits / (sizes - hits))
    return np.sort(np.concatenate(areas))


def median_error(true, predicted):
    errors, half = np.abs(true - predicted), len(true) // 2
    errors.partition(half)
    return {"median_ae": (errors[:half].max() + errors[half]) / 2}


def spearman(true, predicted):
    """Of distinct values."""
    rows = len(true)
    ranks, steps = np.empty(rows), np.arange(rows, dtype=float)
    ranks[true.argsort()] = steps
    gaps = ranks[predicted.argsort()] - steps
    return {"spearman": 1 - 6 * (gaps @ gaps) / (rows**3 - rows)}


def top_5_and_log_loss(y, matrix):
    chance, hits = matrix[np.arange(len(y)), y], 0
    for rows, own in _blocks(matrix, chance, size=256):
        hits += ((rows > own[:, None]).view(np.uint8).sum(axis=1, dtype=np.uint16) < 5).sum()
    return hits / len(y), -np.log(chance, dtype=float).mean()


def _class_metrics(counts):
    """From confusion matrices on the last two axes."""
    right = counts.diagonal(axis1=-2, axis2=-1)
    f1 = 2 * right / (counts.sum(axis=-1) + counts.sum(axis=-2))
    return {"accuracy": right.sum(axis=-1) / counts.sum(axis=(-2, -1)), "f1_macro": f1.mean(-1)}


def _confusion(true, predicted, classes, size=_BLOCK):
    blocks = _blocks(true, predicted, size=size)
    counts = sum(np.bincount(t * classes + p, minlength=classes**2) for t, p in blocks)
    return counts.reshape(classes, classes)


def class_report(true, predicted, size=_BLOCK):
    counts = _confusion(true, predicted, 10, size)
    right, actual, called = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    return {
        "accuracy": right.sum() / len(true),
        "precision": right / called,
        "recall": right / actual,
        "f1": 2 * right / (actual + called),
    }


def grouped_class_report(true, predicted, group, size=8 * _BLOCK):
    blocks = _blocks(true, predicted, group, size=size)
    counts = sum(np.bincount((g * 10 + t) * 10 + p, minlength=100_000) for t, p, g in blocks)
    return _class_metrics(counts.reshape(1000, 10, 10))


def f1(true, predicted):
    return {"f1": 2 * (true @ predicted) / (true.sum() + predicted.sum())}


def mse(true, predicted):
    error = predicted - true
    return {"mse": error @ error / len(error)}


def _regression_metrics(rows, squared, absolute, total, total_of_squares):
    return {
        "mse": squared / rows,
        "rmse": np.sqrt(squared / rows),
        "mae": absolute / rows,
        "r2": 1 - squared / (total_of_squares - total**2 / rows),
    }


def regression(true, predicted, size=_BLOCK):
    sums = np.zeros(5)
    for t, p in _blocks(true, predicted, size=size):
        error = p - t
        sums += len(t), error @ error, np.abs(error, out=error).sum(), t.sum(), t @ t
    return _regression_metrics(*sums)


def regression_of_whole_arrays(true, predicted):
    error = predicted - true
    mse = error @ error / len(error)
    return {"mse": mse, "mae": np.abs(error, out=error).mean(), "r2": 1 - mse / true.var()}


def grouped_regression(true, predicted, group):
    sums = np.zeros((5, 1000))
    for t, p, g in _blocks(true, predicted, group):
        error = p - t
        sums += [np.bincount(g, term, 1000) for term in (None, error**2, abs(error), t, t**2)]
    return _regression_metrics(*sums)


def ranking(grade, score):
    """It needs lists of 100 rows, in order, and it ignores ties."""
    grades, scores = grade.astype(np.int8).reshape(-1, 100), score.reshape(-1, 100)
    ranked = np.take_along_axis(grades, scores.argsort(axis=1)[:, ::-1], 1)
    discounts = 1 / np.log2(np.arange(2, 12))
    ideal = np.sort(grades, axis=1, kind="stable")[:, :-11:-1] @ discounts
    query, place = np.divmod(np.flatnonzero(ranked > 0), 100)
    relevant = np.bincount(query, minlength=len(grades))
    hits = np.arange(1, len(query) + 1) - (relevant.cumsum() - relevant)[query]
    return (
        (ranked[:, :10] @ discounts / np.where(ideal > 0, ideal, 1)).mean(),
        (1 / (place[hits == 1] + 1)).sum() / len(grades),
        (hits / (place + 1) / relevant[query]).sum() / len(grades),
    )


def label_f1(y, predicted):
    """Bytes can count 250 rows at a time, with no conversion."""
    tp, true, called = (
        flags.view(np.uint8).reshape(-1, 250, y.shape[1]).sum(axis=1, dtype=np.uint8).sum(axis=0)
        for flags in (y & predicted, y, predicted)
    )
    either = true + called
    return {"f1_micro": 2 * tp.sum() / either.sum(), "f1_macro": (2 * tp / either).mean()}


def label_areas(y, scores):
    """One sort of each label's scores, in which its positives are looked up. It ignores ties."""
    y, scores = (np.hstack([b.T.copy() for (b,) in _blocks(m, size=512)]) for m in (y, scores))
    areas = []
    for is_positive, column in zip(y, scores, strict=True):
        positives = np.sort(column[is_positive])
        column.sort()
        ranks, hits = column.searchsorted(positives), np.arange(len(positives), 0, -1)
        wins = ranks.sum() - (hits - 1).sum()
        pairs = len(ranks) * (len(column) - len(ranks))
        areas.append([wins / pairs, (hits / (len(column) - ranks)).mean()])
    return np.mean(areas, axis=0)


def paired_t_of_all(grades):
    """Each model's mean, and each pair's t from one matrix of covariances."""
    means, covariance = grades.mean(axis=1), np.cov(grades) / grades.shape[1]
    a, b = np.triu_indices(len(grades), 1)
    t = (means[a] - means[b]) / np.sqrt(covariance[a, a] + covariance[b, b] - 2 * covariance[a, b])
    return np.sort(means)[::-1], t


# Each of these gives the mean of its replicates, to be checked against our value.


def placements(y, score):
    positives, negatives = sorted_by_class(y, score)
    return negatives.searchsorted(positives), len(negatives)


def _weights(rng, rows, table):
    """Poisson weights, each looked up by 16 random bits."""
    bits = rng.bit_generator.random_raw(rows // 4 + 1).view(np.uint16)
    return table.take(bits[:rows], mode="clip")


def auc_replicates_by_weight(below, negatives, replicates):
    """It ignores ties."""
    rng, total = np.random.default_rng(0), 0
    for _ in range(replicates):
        hits, others = (_weights(rng, n, _POISSON_BYTES) for n in (len(below), negatives + 1))
        others[0] = 0
        reached = others.cumsum(dtype=np.int32)
        wins = np.einsum("i,i", reached.take(below, mode="clip"), hits, dtype=np.int64)
        total += wins / hits.sum() / reached[-1]
    return {"roc_auc": total / replicates}


def auc_replicates_by_row(below, negatives, replicates):
    """Rows are drawn within each class, and it ignores ties."""
    rng, positives, wins = np.random.default_rng(0), len(below), 0
    for _ in range(replicates):
        drawn = np.bincount(rng.integers(1, negatives + 1, negatives), minlength=negatives + 1)
        wins += drawn.cumsum().take(below).take(rng.integers(0, positives, positives)).sum()
    return {"roc_auc": wins / replicates / positives / negatives}


def cells(y, score):
    """The positives at each of their scores, and the negatives between and at those scores."""
    positives, negatives = sorted_by_class(y, score)
    levels, hits = np.unique(positives, return_counts=True)
    edges = np.column_stack([negatives.searchsorted(levels, side) for side in ("left", "right")])
    return hits, np.diff(edges.ravel(), prepend=0, append=len(negatives))


def auc_replicates_by_cell(hits, others, replicates):
    """Rows that rank alike share one Poisson draw."""
    rng = np.random.default_rng(0)
    hits, others = (rng.poisson(counts, (replicates, len(counts))) for counts in (hits, others))
    reached = others.cumsum(axis=1)
    wins = (hits * (reached[:, :-1:2] + reached[:, 1::2])).sum(axis=1) / 2
    return {"roc_auc": (wins / hits.sum(axis=1) / reached[:, -1]).mean()}


def squared_errors(true, predicted):
    return ((predicted - true) ** 2,)


def mse_replicates(losses, replicates):
    rng, sums = np.random.default_rng(0), np.zeros((replicates, 2))
    for (block,) in _blocks(losses, size=ONE_THREAD):
        weights = _weights(rng, replicates * len(block), _POISSON).reshape(replicates, -1)
        sums += [(row @ block, row.sum()) for row in weights]
    return {"mse": np.mean(sums[:, 0] / sums[:, 1])}


def f1_replicates(true, predicted, classes):
    """A resample of the rows is a multinomial draw of the confusion matrix."""
    shares = _confusion(true, predicted, classes).ravel() / len(true)
    drawn = np.random.default_rng(0).multinomial(len(true), shares, 10_000)
    return {"f1_macro": _class_metrics(drawn.reshape(-1, classes, classes))["f1_macro"].mean()}


def subsamples_by_choice(losses):
    rng, step = np.random.default_rng(0), len(losses) // 20
    sizes = range(step, len(losses) + 1, step)
    return np.mean([rng.choice(losses, n, replace=False, shuffle=False).mean() for n in sizes])


def subsamples_by_mask(losses):
    """A random byte keeps each row or not, and a few more rows are flipped to reach the size."""
    rng, rows, means = np.random.default_rng(0), len(losses), []
    for size in range(rows // 20, rows, rows // 20):
        kept = rng.bit_generator.random_raw(rows // 8).view(np.uint8) < round(256 * size / rows)
        excess = np.count_nonzero(kept) - size
        while excess:
            tried = rng.choice(rows, 4096, replace=False)
            flipped = tried[kept[tried] == (excess > 0)][: abs(excess)]
            kept[flipped] = excess < 0
            excess -= np.sign(excess) * len(flipped)
        means.append(np.einsum("i,i", losses, kept) / size)
    return np.mean([*means, losses.mean()])
