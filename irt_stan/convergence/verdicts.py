"""The judge of convergence for each method that gives draws."""

from irt_stan.convergence.approximation import judge_approximation
from irt_stan.convergence.gate import judge

JUDGES = {"hmc": judge, "vi": judge_approximation}
