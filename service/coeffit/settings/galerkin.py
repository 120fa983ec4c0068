"""The settings of `windows` in weak form."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class GalerkinSettings:
    """Tuples run over one, two and three space dimensions."""

    degree: int = 4
    """An interval of space has one more feature than this."""
    extra_features: int = 2
    """The error is estimated with this many more, along one coordinate at a time."""
    stages: int = 4
    """Radau nodes in each window. An even number gives complex eigenvalues in pairs."""
    wave_stages: int = 6
    """Waves keep their errors for many periods, so that a higher order is cheaper than more windows."""
    first_intervals: tuple[tuple[int, int], ...] = ((4, 24), (2, 5), (2, 2))
    """The fewest and the most along each axis of space, before any grading."""
    first_windows: tuple[int, int] = (4, 24)
    radians_per_interval: float = 2.5
    """Of a cycle that the readings show."""
    most_time_grades: int = 8
    """After a quench the first window is halved until it ends before the first reading, or this many times."""
    most_nodes: tuple[int, ...] = (4_000, 40_000, 80_000)
    """Of the mesh in space, times the states."""
    most_factored_nodes: int = 12_000
    """The same in three dimensions where fast diagonalisation does not apply, since the factors fill in."""
    most_weights: int = 20_000_000
    """Nodes in space times stages in time. The estimate of the error holds about five times as many."""
    most_dense_nodes: dict[str, int] = field(default_factory=lambda: {"cpu": 300, "cuda": 4_000})
    """Larger matrices get sparse factors, on the host."""
    most_dense_with_fields: int = 1_000
    many_unknowns: int = 100
    """With so many right-hand sides, as a field has, dense factors are the quicker up to that size."""
    nodes_worth_iterating: tuple[int, ...] = (0, 4_000, 1_000)
    """From this size, fast diagonalisation is tried even where coefficients vary in space."""
    most_iterations: int = 20
    """Of a Krylov solve, before it is given up for factors."""
    patience_without_factors: int = 4
    """It goes on this many times as long where there is no room for those."""
    most_newton_steps: int = 30
    least_continuation_step: float = 0.02
    """Where they fail, the window is reached in steps of at least this share of its width."""
    forcing_term: float = 0.02
    """A Newton step is solved for to this relative accuracy."""
    search_tolerance: float = 1e-5
    fine_tolerance: float = 1e-8
    """Of Newton's method and the Krylov solves, relative to the solution, in the search and after it."""
    nitsche_penalty: float = 10.0
    """Times degree²/width. The nonsymmetric method is stable for any positive value."""
    least_resistance: float = 1e-7
    """A contact's resistance is at least this share of the box's own, so that one of 0 can be divided by."""
    viscosity: float = 0.3
    """In a diffusivity that vanishes, a state is at least this times its scale, over the nodes across the box."""
    cut_shift: float = 1e-13
    """Each diagonal entry is raised by this share, for the weights that a sliver of a cut cell leaves open."""
    field_condition_error: float = 0.01
    """A condition on a field alone holds to about this share of the field's size, at each of its points."""
    error: float = 0.05
    """The mesh is refined until the error at the readings is under this share of the noise (root mean square)."""
    shift: float = 0.06
    """And moves no estimate by this many standard errors."""
    field_shift: float = 0.3
    """A field's hundreds of weights may each move by this many."""
    most_shift: float = 0.25
    """The audit fails at this shift of a parameter."""
    forward_error: float = 0.025
    """A forward solve aims at this share of the noise that it is audited for."""
    least_range: float = 0.03
    """In a forward solve, the range of what is asked for counts as at least this share of its state's scale."""
    marked_share: float = 0.3
    """An interval is halved if its error indicator is at least this share of the largest."""
    most_refinements: int = 30
    most_rescues: int = 8
    """Where Newton's method fails, the window is cut and the solve repeated, this many times."""
    most_rescued_windows: int = 32
    """So many later windows are cut with it."""
    draws: tuple[int, int, int] = (2, 6, 16)
    """Each seed starts from the best of this many draws: for nonlinear equations, linear ones, and waves."""
    draw_decades: float = 1.5
    """Those after the first lie up to this many decades further from the balanced sizes."""
    search_steps: int = 60
    refined_steps: int = 100
    same_optimum: float = 0.02
    """Seeds of one score are at one optimum if they are this close in the transformed coordinates."""
    hyperparameter_gain: float = 0.1
    """A field's prior is settled once a step under it has less log-likelihood than this to gain."""
    most_tightening: float = 0.3
    """An answer that fails its audit is refined again, to this share of the errors."""
    search_modes: int = 10
    """In the search a declared field is a constant, and an inferred start or boundary has this many weights."""
    most_refined: int = 3
    """So many of the search's optima go on to finer meshes, where there are fields."""
    most_hyperparameter_updates: int = 30


GALERKIN = GalerkinSettings()
