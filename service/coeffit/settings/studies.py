"""Populations, the choice of terms, designs, and bands from draws."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PopulationSettings:
    pilot_size: int = 24
    """Starting values are compared on about this many experiments."""
    unexplained_share: float = 0.15
    separate_fits: int = 8
    """If the pooled fit leaves that share of the variance, so many experiments are also fitted alone."""
    most_rivals: int = 3
    rival_gap: float = 6.0
    """Another optimum within this deviance fits about as well."""
    first_spread: float = 0.3
    spread_knee: float = 0.1
    """A spread is searched as knee·sinh(u), which is like its logarithm but can reach zero."""
    difference: float = 1e-3
    """Of finite differences, in coordinates where 1 is a large change."""
    most_steps: int = 60
    least_gain: float = 2e-3
    """Newton's method ends when it expects less of a fall in deviance."""
    stalled_gain: float = 0.2
    """It has also converged if no step helps, and it expected less than this."""
    mode_steps: int = 40
    mode_gain: float = 1e-7
    draws: int = 32
    """Each experiment's mode is also sought from the best of so many draws, or of a quarter where solves are slow."""
    least_evidence: float = 0.02
    """A spread is zero if its effects have fewer degrees of freedom than this in all."""
    open_reach: float = 3.0
    """An interval that reaches so far, a factor of 20 for a positive parameter, is open."""
    pattern_p: float = 1e-3


@dataclass(frozen=True)
class SelectionSettings:
    penalties: int = 25
    least_penalty: float = 1e-5
    ridge: float = 1e-5
    """Keeps the scaled information invertible where terms are redundant."""
    most_rounds: int = 14
    """Of the stepwise search. Each starts from one candidate."""
    refits_per_round: int = 10
    reach: float = 8.0
    """A candidate within this of the best BIC has its neighbours tried."""
    hopeless: float = 40.0
    """A set whose BIC is predicted to be this far behind is refitted only to fill the list of runners-up."""
    listed: int = 8
    doubt: float = 4.0
    """A rival this close in BIC, which lacks a chosen term, puts that term in doubt."""
    most_steps: int = 40
    least_gain: float = 0.01


@dataclass(frozen=True)
class DesignSettings:
    vague: float = 1e4
    """Before any data, an unknown's prior sd is this many times the least that all the candidates could give it."""
    least_share: float = 1e-3
    """Noise that is a share of a reading is never taken as less than at this share of the largest."""
    starts: int = 6
    """Of the exchange algorithm, as far as `work` allows."""
    work: float = 3e10
    """In arithmetic operations."""


@dataclass(frozen=True)
class DrawSettings:
    quick: int = 512
    slow: int = 64
    """How many draws make a band: with the compiled integrator, and otherwise."""
    widening: float = 1.25
    wide_share: float = 0.1
    """A first-order band is poor if it reaches further than this share of its curve's range."""
    near_zero: float = 0.5
    """Or if it reaches this share of the way to zero, where its curve keeps one sign."""
    ode_error: float = 1e-6
    pde_error: float = 1e-3
    """As shares of the range. A band that is narrower than a solution's own error is left as it is."""


POPULATION = PopulationSettings()
SELECTION = SelectionSettings()
DESIGN = DesignSettings()
DRAWS = DrawSettings()
