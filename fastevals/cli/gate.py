from fastevals.cli.output import GATE, GateFlags, show_and_judge

__all__ = ["GATE", "GateFlags", "show_and_judge"]
