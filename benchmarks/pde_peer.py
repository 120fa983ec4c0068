"""DeepXDE on `heat-field`, set up as an experienced user would: the conditions are built into the trial function, D has
a network of its own with a positive output near the right size, and Adam hands over to L-BFGS."""

import contextlib
import io
import os
import time

import numpy as np

ADAM_STEPS, CHECK_EVERY = 2000, 100


class OutOfTimeError(Exception):
    pass


def deepxde_errors(data, diffusivity, data_weight, seconds, seed=0):
    """CPU seconds and the relative error of D on [0.1, 0.9], as training goes."""
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde
    import torch

    dde.config.set_random_seed(seed)

    class Both(dde.nn.NN):
        def __init__(self):
            super().__init__()
            self.state = dde.nn.FNN([2, 32, 32, 32, 1], "tanh", "Glorot normal")
            self.field = dde.nn.FNN([1, 16, 16, 1], "tanh", "Glorot normal")

        def forward(self, points):
            x, t = points[:, :1], points[:, 1:]
            free = self.state(torch.cat([4 * x - 2, t - 2], 1))
            u = (1 - torch.exp(-10 * t)) * (1 - x) * (1 + x * free)
            return torch.cat([u, 0.1 * torch.exp(self.field(4 * x - 2))], 1)

    def equation(points, outputs):
        flux = outputs[:, 1:] * dde.grad.jacobian(outputs, points, i=0, j=0)
        return dde.grad.jacobian(outputs, points, i=0, j=1) - dde.grad.jacobian(flux, points, j=0)

    x, net, history = np.linspace(0.1, 0.9, 81), Both(), []

    class Score(dde.callbacks.Callback):
        def on_epoch_end(self):
            if self.model.opt_name == "L-BFGS" or self.model.train_state.step % CHECK_EVERY == 0:
                found = net(torch.tensor(np.column_stack([x, x]), dtype=torch.float32))[:, 1].detach().numpy()
                error = np.linalg.norm(found - diffusivity(x)) / np.linalg.norm(diffusivity(x))
                history.append((time.process_time() - started, error))
                if history[-1][0] > seconds:
                    raise OutOfTimeError

    started = time.process_time()
    box = dde.geometry.GeometryXTime(dde.geometry.Interval(0, 1), dde.geometry.TimeDomain(0, 4))
    readings = dde.icbc.PointSetBC(np.column_stack([data["x"], data["t"]]), data["u"][:, None], component=0)
    model = dde.Model(dde.data.TimePDE(box, equation, [readings], num_domain=1000), net)
    dde.optimizers.set_LBFGS_options(maxiter=100_000, ftol=0, gtol=0)
    dde.optimizers.LBFGS_options.update(iter_per_step=CHECK_EVERY, fun_per_step=2 * CHECK_EVERY)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(OutOfTimeError):
        model.compile("adam", lr=3e-3, loss_weights=[1, data_weight])
        model.train(iterations=ADAM_STEPS, callbacks=[Score()])
        model.compile("L-BFGS", loss_weights=[1, data_weight])
        model.train(callbacks=[Score()])
    return history
