from fastevals.inference.paired import model_pairs, pairings_of

__all__ = ["model_pairs", "pairings_of"]
