from fastevals.results.plots.style import figure_of

__all__ = ["figure_of"]
