"""The settings of fields."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FieldSettings:
    """The prior and the resolution of fields."""

    level_prior_sd: float = 100.0
    """A field's level and tilt have no curvature. They are held, very loosely, to this many of its typical sizes."""
    first_smoothness: float = 1.0
    """A field starts stiff, with a mean squared curvature of about 1 over this, until the data have their say."""
    first_state_smoothness: float = 1e3
    """A field of a PDE's state starts stiffer still, since every wiggle in it makes the equations more nonlinear."""
    smoothness_margin: float = 0.3
    """The roughest prior within this much deviance of the best is taken: about half a standard error."""
    largest_smoothness_change: float = 30.0
    """In one stage. Far from the optimum, a field would otherwise be let loose to make up for all that is still
    wrong."""
    least_curvature: float = 1e-6
    """Added for each unknown, so that a null direction still has a marginal likelihood."""
    first_matern: tuple[float, float, float] = (0.3, 0.7, 2.5)
    """A Matérn prior's first standard deviation, as a share of the field's typical size; its length scale, where the
    domain is [-1, 1]; and its smoothness ν."""
    matern_bounds: tuple[tuple[float, float], ...] = ((1e-9, 100.0), (0.08, 3.0), (1.5, 4.0))
    """Of those three. A smoother prior would be surer of what lies between the sensors than they can show."""
    matern_size_power: float = 2.0
    """The deviance falls by this times the logarithm of that standard deviation."""
    matern_evaluations: int = 25
    """Of the marginal likelihood, for each linearisation."""
    finest_share: float = 0.33
    most_fine_freedom: float = 2.0
    """A field gets a larger layer if that share of its modes, the finest, has more degrees of freedom than this."""
    most_prior_updates: int = 40
    """Of the fixed-point iteration for the prior's standard deviations."""
    prior_update_tolerance: float = 0.1
    """Updates end once the deviance moves by less than this."""
    least_prior_share: float = 1e-7
    """No prior standard deviation is under this share of its field's largest."""
    least_improvement: float = 10.0
    """A new basis must lower the deviance by this much."""
    adaptive_cost: float = 0.6
    """A roughness that varies must lower it by this much for each degree of freedom."""
    negligible_change: float = 5e-3
    """A change of under this share of a field's own departure from a plane is not worth making, however exact the
    readings."""
    roughness_bandwidth: float = 0.7
    """Of the kernel over which the roughness is averaged, in degrees of freedom."""
    first_freedom: float = 16.0
    """The updates of the roughness start from at least this many degrees of freedom."""
    even_intervals: int = 28
    """A spline has this many evenly spaced intervals."""
    weights_per_freedom: float = 1.5
    """And this many more for each degree of freedom."""
    trial_intervals: int = 64
    """The trial basis has at least this many intervals."""
    most_pde_time_weights: int = 256
    """Each of a PDE's intervals is a whole row of patches, so its fields of time have at most this many weights."""
    most_pde_weights: int = 128
    """And its other fields of one argument this many."""
    serial_noise_cost: float = 6.0
    """Serially correlated noise must lower the deviance by this much."""
    correlation_times: int = 6
    """This many correlation times are tried for it."""
    white_shares: tuple[float, ...] = (0.01, 0.2, 0.6)
    """And these shares of white noise."""
    smoothing_limit: float = 20.0
    """Ever smoother fields are tried beside the pulses and steps, until the deviance has risen by this much."""
    most_shapes: int = 64
    """Pulses and steps in the rival fit."""
    decisive_deviance: float = 4.0
    """What tells one fit from another."""
    substantial_deviance: float = 40.0
    """What a pulse or a step must explain to be more than a correction to its neighbour."""
    rival_distance: float = 3.5
    """The rival is outside the band where it is this many standard errors from the estimate."""
    wide_rival_distance: float = 1.96
    """Where the gap is wide, as at a faint pulse that was smoothed away, it need only reach the band's edge."""
    wide_gap: float = 0.15
    """A gap is wide from this share of the rival's whole range."""
    feature_separation: float = 4.0
    """Places within this many degrees of freedom of each other are one feature."""
    least_prior_sd: float = 1e-12
    """No mode's prior standard deviation is taken as less than this share of the largest, which rounding would
    spoil."""
    overreach: float = 0.15
    """A field of a state may be used this share of its range beyond it: readings stop short of a boundary's values."""
    most_jumps: int = 12
    idle_jumps: int = 2
    """A field of steps gets one more jump until so many in a row have not lowered the BIC."""
    monotone_rounds: int = 6
    monotone_slack: float = 0.05
    """A monotone field is trained on until it goes the wrong way by under this share of a standard error."""
    most_rounds: int = 5
    """Of refining the basis and training on."""
    same_range: float = 0.02
    """A domain is a hidden state's range once its ends are within this share of that range."""
    most_beyond_range: float = 0.15
    """Past this share, the field is not what the fit used."""
    level_share: float = 1e-6
    """A state that ranges over less than this share of its domain moves only by the solver's errors."""
    carried_seeds: int = 3
    """So many seeds are trained on in the last basis, unless a number was asked for."""
    pde_seeds: int = 2
    """A PDE's are dear."""


FIELDS = FieldSettings()
