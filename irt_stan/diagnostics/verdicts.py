"""The judge of convergence for each method that gives draws."""

from irt_stan.diagnostics.approximation import judge_approximation
from irt_stan.diagnostics.gate import judge

JUDGES = {"hmc": judge, "vi": judge_approximation}
