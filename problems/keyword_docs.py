"""What each of the shared keywords means. `spelled_out` adds these to the docstrings."""

import re

_TEXT = """
equation: A built-in or registered equation, whose solver is the truth.
truth: In place of an equation, your own solver: a callable of one state, in torch, JAX or
    NumPy. Or a `reference`, which brings its own states.
data: In place of a solver, true runs of shape `(runs, frames, *state)`, or a file of them.
    Or a folder of mesh files, each of which is one case of a steady map.
    A dict of such arrays has one for each field, and your functions then take and return dicts.
    `states`, `base` and `outputs` may be such dicts too.
states: The states that a solver starts from: a stack, a count of random ones, or the id of
    a stored stack. With `data`, how many runs or frames to use.
base: A single state in place of `states`: its values, a name, `random`, or an id.
inputs: Without states, the inputs of a steady map: one stack, or a dict of stacks that go
    by name. With states, a step's further arguments by name. Where each case has its own
    points, each input is a list of arrays of the shape (points, components).
outputs: In place of a solver, a steady map's true output for each of `inputs`. With a
    folder of mesh files, the names of the fields to predict.
space: The `Grid`, `Mesh` or `Sphere` of the states or inputs, or a dict with one for each
    named input. Or a list with one for each case of a steady map.
output_space: The space of a map's output. By default it is `space`, if the shapes agree.
channels: How many fields the first axis of a state holds, if it has such an axis.
horizon: The time that one step advances.
length: The size of the domain, or one number for each axis.
n: The number of points, or one for each axis. By default it is the model's, or else the
    shape of the states.
endpoint: Whether the last point of your states repeats the first.
variable: Which arrays of the file `data` hold the fields, as for `read_runs`.
layout: The meaning of each axis of your arrays or of that file, in the words `sample`, `time`,
    `channel`, `x`, `y`, `z` and `node`, as in `"sample time x y channel"`.
channels_last: Whether your model and your solver take their channels on the last axis. By
    default they get them first, whatever the `layout`.
channel_names: A name for each channel, for results, `bounds` and `noise`. A file's are the default.
as_dict: Whether your functions take and return a dict, with an entry for each named channel.
dimensions: How many axes of that file lie in space, as for `read_runs`.
eta: The equation's parameter η, or the second argument of your solver.
c: η of `burgers` and `advection`. Any registered equation's goes by its own name too.
eps: η of `allen_cahn`.
nu: η of `navier_stokes`.
z: η of `elliptic`.
basis: `fourier` (the default), `sine` or `cosine` between walls, or `pod` for the data's
    own. A mesh, a mask and a sphere each have one that suits them.
modes: The largest wavenumber in the projected map. The default is 16, 6 or 3 in one, two or three
    dimensions.
max_mode: The last mode of the gain curves. The default is 40 on a line, and otherwise `modes`.
bandwidth: The last mode in random states and demos. By default it is that of the model's training.
base_seed: Which random states are drawn. By default it is `seed`.
device: `auto`, `cpu`, `cuda`, `cuda:1`, `mps` or a `torch.device`.
workers: How many processes make the calls of a `truth` that takes NumPy arrays.
executor: In place of `workers`, any `concurrent.futures.Executor` to make those calls on.
model_workers: How many processes make the calls of a model that takes NumPy arrays, or of an
    ONNX file. A model in torch or JAX ignores it.
model_executor: In place of `model_workers`, any `concurrent.futures.Executor` for those calls.
prompt: For an in-context model, your own demos: `(demo_u, demo_v)`.
demos: How many pairs the prompt holds. The default is 5.
contexts: How many prompts to repeat the audit over.
seed: Which prompt is drawn first, and which noise a random model draws.
corruption: How far the prompt is corrupted, from 0 to 1.
corruption_kind: How it is corrupted: `mismatch`, `mixed` or `noise`.
layers: For the model `elliptic`: the Richardson steps of its decoder.
preconditioner: For the model `elliptic`: what its decoder applies to each residual.
ridge: For the model `elliptic`: the λ of its encoder's least squares.
tests: For the model `elliptic`: its encoder's test functions for each demo.
noise_on: For the model `elliptic`: whether noise goes on a demo's `source` or `solution`.
varied: Which of a map's named inputs the report is about. By default it is the worst.
shown: Which of the states is plotted. By default it is the worst.
steps: The length of the forecast. The default is 50, or less if `data` is shorter.
free_steps: How long the model runs alone. The default is 1,000.
threshold: The anomaly error at which `valid_steps` ends. The default is 0.3.
members: For a random model: how many forecasts to make from each state. By default it makes
    one, and 8 if that one is not good.
bounds: The least and the largest value that the physics allows, with None for an open end.
    With several channels, a dict of such pairs by each one's number or name.
stationary: Whether the true runs have settled, so that the statistics of a long run should
    be theirs. By default that is tested.
noise: The standard deviation of the data's noise, in its units, or a dict of them by
    channel. By default it is estimated.
quantities: Numbers that you care about, such as a drag or an energy, by name. Each is a
    function of one state or output, and of any named inputs by their names.
history: For a bare model that takes this many frames.
predicts: For a bare model that returns this many frames at once.
on_progress: Called with the work done and the work in all.
"""

# Each keyword's lines, as they stand under `Args:`.
KEYWORD_DOCS = {entry.partition(":")[0]: entry for entry in re.split(r"\n(?=\w)", _TEXT.strip())}
