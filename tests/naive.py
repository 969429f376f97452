"""Slow, obviously right references. A metric takes (targets, predictions, weights)."""

from itertools import combinations

import numpy as np


def mean(values, w):
    return np.sum(values * w) / np.sum(w)


def variance(values, w):
    return mean((values - mean(values, w)) ** 2, w)


def beats(a, b):
    return (a[:, None] > b) + (a[:, None] == b) / 2


def roc_auc(y, s, w):
    y = y.astype(bool)
    return w[y] @ beats(s[y], s[~y]) @ w[~y] / (w[y].sum() * w[~y].sum())


def curve(y, s, w):
    thresholds = np.unique(s[w > 0])[::-1]
    above = s >= thresholds[:, None]
    return np.append(0, above @ (w * y)), np.append(0, above @ (w * (1 - y)))


def average_precision(y, s, w):
    tp, fp = curve(y, s, w)
    return np.sum(np.diff(tp) * tp[1:] / (tp + fp)[1:]) / tp[-1]


def partial_area(y, s, w, most):
    tp, fp = curve(y, s, w)
    tpr, fpr = tp / tp[-1], fp / fp[-1]
    inside = fpr < most
    return np.trapezoid([*tpr[inside], np.interp(most, fpr, tpr)], [*fpr[inside], most])


def fbeta(y, p, w, beta):
    tp, fp, fn, _ = tables(y, p, w)
    return (1 + beta**2) * tp / ((1 + beta**2) * tp + fp + beta**2 * fn)


def ks(y, s, w):
    tp, fp = curve(y, s, w)
    return np.max(np.abs(tp / tp[-1] - fp / fp[-1]))


def pearson(y, p, w):
    return mean((y - mean(y, w)) * (p - mean(p, w)), w) / np.sqrt(variance(y, w) * variance(p, w))


def median_ae(y, p, w):
    errors = np.abs(p - y)
    candidates = np.unique(errors[w > 0])
    shares = np.array([w[errors <= e].sum() for e in candidates]) / w.sum()
    return (candidates[shares >= 0.5 - 1e-12][0] + candidates[shares > 0.5 + 1e-12][0]) / 2


def tables(y, p, w):
    """tp, fp, fn and tn of each class that occurs."""
    classes = np.unique(np.concatenate([y[w > 0], p[w > 0]]))[:, None]
    true, predicted = y == classes, p == classes
    return [
        (a & b) @ w
        for a, b in ((true, predicted), (~true, predicted), (true, ~predicted), (~true, ~predicted))
    ]


def recalls(y, p, w):
    return np.array([mean(p[y == c] == c, w[y == c]) for c in np.unique(y[w > 0])])


def mcc(y, p, w):
    classes = np.unique(np.concatenate([y, p]))

    def covariance(a, b):
        return sum(mean((a == c) * ((b == c) - mean(b == c, w)), w) for c in classes)

    return covariance(y, p) / np.sqrt(covariance(y, y) * covariance(p, p))


def kappa(y, p, w):
    chance = sum(mean(y == c, w) * mean(p == c, w) for c in np.unique(y))
    return (mean(y == p, w) - chance) / (1 - chance)


def positives_passed(y, s, w, share, of):
    """Ties pass in part, until `share` of the weight `of` has."""
    room, passed = share * of.sum(), 0
    for score in np.unique(s)[::-1]:
        size = of[s == score].sum()
        passed += (y * w)[s == score].sum() * (1 if size <= room + 1e-12 else room / size)
        if (room := room - size) < -1e-12:
            return passed
    return passed


def ece(y, s, w, bins):
    bin_of = np.ceil(np.round(s * bins, 9)).clip(1)
    return sum(abs(((s - y) * w)[bin_of == b].sum()) for b in np.unique(bin_of)) / w.sum()


def calibration_slope(y, s, w):
    x, terms = np.column_stack([np.ones(len(s)), np.log(s / (1 - s))]), np.zeros(2)
    for _ in range(12):
        fitted = 1 / (1 + np.exp(-x @ terms))
        terms += np.linalg.solve(x.T * (w * fitted * (1 - fitted)) @ x, x.T @ (w * (y - fitted)))
    return terms[1]


PER_CLASS = {
    "jaccard": lambda tp, fp, fn, tn: tp / (tp + fp + fn),
    "precision": lambda tp, fp, fn, tn: tp / (tp + fp),
    "recall": lambda tp, fp, fn, tn: tp / (tp + fn),
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    "specificity": lambda tp, fp, fn, tn: tn / (tn + fp),
    "npv": lambda tp, fp, fn, tn: tn / (tn + fn),
    "fpr": lambda tp, fp, fn, tn: fp / (tn + fp),
    "fnr": lambda tp, fp, fn, tn: fn / (tp + fn),
    "youden": lambda tp, fp, fn, tn: tp / (tp + fn) + tn / (tn + fp) - 1,
}


def _averages(name, f):
    def weighted(y, p, w):
        tp, fp, fn, tn = tables(y, p, w)
        return mean(np.nan_to_num(f(tp, fp, fn, tn)), tp + fn)

    return {
        name: lambda y, p, w: f(*tables(y, p, w)),
        f"{name}_macro": lambda y, p, w: np.nan_to_num(f(*tables(y, p, w))).mean(),
        f"{name}_micro": lambda y, p, w: f(*np.sum(tables(y, p, w), axis=1)),
        f"{name}_weighted": weighted,
    }


METRICS = {
    "accuracy": lambda y, p, w: mean(y == p, w),
    "error_rate": lambda y, p, w: mean(y != p, w),
    "balanced_accuracy": lambda y, p, w: recalls(y, p, w).mean(),
    "harmonic_class_accuracy": lambda y, p, w: 1 / (1 / recalls(y, p, w)).mean(),
    "mcc": mcc,
    "kappa": kappa,
    **{k: v for name, f in PER_CLASS.items() for k, v in _averages(name, f).items()},
    "fbeta(beta=2)": lambda y, p, w: fbeta(y, p, w, 2),
    "fbeta_macro(beta=0.5)": lambda y, p, w: fbeta(y, p, w, 0.5).mean(),
    "flagged": lambda y, p, w: np.dot([1, 1, 0, 0], tables(y, p, w)) / w.sum(),
    "cost(fp=1, fn=4)": lambda y, p, w: np.dot([0, 1, 4, 0], tables(y, p, w)) / w.sum(),
    "partial_auc(max_fpr=0.31)": lambda y, s, w: (
        (1 + (partial_area(y, s, w, 0.31) - 0.31**2 / 2) / (0.31 - 0.31**2 / 2)) / 2
    ),
    "partial_auc(max_fpr=0.83, standardized=False)": lambda y, s, w: partial_area(y, s, w, 0.83),
    "pinball(quantile=0.8)": lambda y, p, w: mean(np.maximum(0.8 * (y - p), 0.2 * (p - y)), w),
    "hamming_loss": lambda y, p, w: mean(y != p, w),
    "gini": lambda y, s, w: 2 * roc_auc(y, s, w) - 1,
    "recall_at_fpr(rate=0.23)": lambda y, s, w: (
        positives_passed(y, s, w, 0.23, w * (1 - y)) / (y @ w)
    ),
    "precision_top(share=0.23)": lambda y, s, w: (
        positives_passed(y, s, w, 0.23, w) / 0.23 / w.sum()
    ),
    "recall_top(share=0.31)": lambda y, s, w: positives_passed(y, s, w, 0.31, w) / (y @ w),
    "lift(share=0.31)": lambda y, s, w: positives_passed(y, s, w, 0.31, w) / (y @ w) / 0.31,
    "ece(bins=4)": lambda y, s, w: ece(y, s, w, 4),
    "calibration_slope": calibration_slope,
    "observed_to_expected": lambda y, s, w: (y @ w) / (s @ w),
    "wape": lambda y, p, w: (np.abs(p - y) @ w) / (np.abs(y) @ w),
    "smape": lambda y, p, w: mean(2 * np.abs(p - y) / (np.abs(y) + np.abs(p)), w),
    "rmsle": lambda y, p, w: mean(np.log((1 + p) / (1 + y)) ** 2, w) ** 0.5,
    "poisson_deviance": lambda y, p, w: mean(2 * (y * np.log(y / p) - y + p), w),
    "gamma_deviance": lambda y, p, w: mean(2 * (np.log(p / y) + y / p - 1), w),
    "tweedie_deviance(power=1.5)": lambda y, p, w: mean(4 * (y**0.5 - p**0.5) ** 2 / p**0.5, w),
    "share_below": lambda y, p, w: mean(y <= p, w),
    "roc_auc": roc_auc,
    "average_precision": average_precision,
    "ks": ks,
    "log_loss": lambda y, s, w: mean(-np.log(np.where(y, s, 1 - s)), w),
    "perplexity": lambda y, s, w: np.prod(np.where(y, s, 1 - s) ** (-w / w.sum())),
    "brier": lambda y, s, w: mean((s - y) ** 2, w),
    "mse": lambda y, p, w: mean((p - y) ** 2, w),
    "rmse": lambda y, p, w: mean((p - y) ** 2, w) ** 0.5,
    "sse": lambda y, p, w: np.sum((p - y) ** 2 * w),
    "mae": lambda y, p, w: mean(np.abs(p - y), w),
    "bias": lambda y, p, w: mean(p - y, w),
    "mape": lambda y, p, w: mean(np.abs((p - y) / y), w),
    "r2": lambda y, p, w: 1 - mean((p - y) ** 2, w) / variance(y, w),
    "explained_variance": lambda y, p, w: 1 - variance(p - y, w) / variance(y, w),
    "max_error": lambda y, p, w: np.abs(p - y)[w > 0].max(),
    "median_ae": median_ae,
    "pearson": pearson,
    "spearman": lambda y, p, w: pearson(beats(y, y) @ w, beats(p, p) @ w, w),
}


def exponential_ndcg(retrieved, grades, k):
    """Of one query, from the grades of its rows in their order, and those of all its rows."""

    def gain(ordered):
        return sum((2**grade - 1) / np.log2(rank + 2) for rank, grade in enumerate(ordered[:k]))

    return gain(retrieved) / (gain(sorted(grades, reverse=True)) or 1)


def judged(retrieved, k):
    """Of one query, from the grades of its rows in their order, with None for no grade."""
    return np.mean([grade is not None for grade in retrieved[:k]] or 0)


def pass_all(passed, k):
    """Of one item, from whether each of its samples passed."""
    return np.mean([all(chosen) for chosen in combinations(passed, k)])


def elements(tensor, targets):
    """A value for each element of the targets, from one for each element or for each entry."""
    return np.array([tensor[index[: np.ndim(tensor)]] for index in np.ndindex(targets.shape)])


def influence(metric, y, p, w):
    """Rows by values: the effect of each row's weight, by central differences."""
    steps = np.eye(len(y)) * 1e-5
    return np.array(
        [np.atleast_1d(metric(y, p, w * (1 + s)) - metric(y, p, w * (1 - s))) / 2e-5 for s in steps]
    )


def clustered_error(effects, clusters):
    totals = np.array([effects[clusters == c].sum(axis=0) for c in np.unique(clusters)])
    return np.sqrt(np.sum(totals**2, axis=0) * len(totals) / (len(totals) - 1))
