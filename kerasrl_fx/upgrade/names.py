"""Where names have moved to, and which are gone. Each pattern matches the start of a dotted name."""

import re
from collections.abc import Mapping
from functools import cache

OLD_GYM, OLD_KERAS = "kerasrl_fx.compat.old_gym", "kerasrl_fx.compat.old_keras"
OPTIMIZERS = "Adadelta|Adagrad|Adam|AdamW|Adamax|Ftrl|Nadam|RMSprop|SGD"
KERAS_RL = r"rl(?!\.(?!(agents|callbacks|core|memory|policy|processors|random|util)\b))"

# In the patterns that follow, `keras` stands for `tensorflow.keras` too.
_KERAS_3 = {
    r"keras\.(src|api\._v[12]\.keras|api|_tf_keras\.keras)": "keras",
    r"keras\.layers\.(core|convolutional(_recurrent)?|recurrent(_v2)?|embeddings|advanced_activations|pooling|wrappers"
    r"|noise|local|normalization(_v2)?(\.(batch|layer)_normalization)?|cudnn_recurrent|reshaping|rnn"
    r"|experimental\.preprocessing)(\.(dense|flatten|activation))?": "keras.layers",
    r"keras\.layers\.merg(e|ing)\.(\w+)": r"keras.layers.\2",
    r"keras\.layers\.merge": f"{OLD_KERAS}.merge",
    r"keras\.layers\.CuDNN(LSTM|GRU)": r"keras.layers.\1",
    r"keras\.layers\.Deconv(?:olution)?([23]D)": r"keras.layers.Conv\1Transpose",
    r"keras\.(engine\.(training|sequential|network)|engine(?=\.Model))": "keras.models",
    r"keras\.engine\.(topology|base_layer|input_layer|input_spec)": "keras.layers",
    r"keras\.engine(?=\.(Layer|Input))": "keras.layers",
    r"keras\.models\.(Input|InputLayer|Layer)": r"keras.layers.\1",
    r"keras\.(models|layers)\.K": "keras.backend",
    r"keras\.saving\.save": "keras.models",
    r"keras\.(optimizers\.(legacy|experimental|optimizer_(v2|experimental))|optimizer_v[12])": "keras.optimizers",
    r"keras\.optimizers\.((adam|adamax|nadam|adagrad|adadelta|rmsprop|gradient_descent)_v2|gradient_descent)": (
        "keras.optimizers"
    ),
    r"keras\.optimizers\.(adam|adamax|nadam|adagrad|adadelta|rmsprop|sgd)(?=\.[A-Z])": "keras.optimizers",
    **{rf"keras\.optimizers\.{name.lower()}": f"keras.optimizers.{name}" for name in OPTIMIZERS.split("|")},
    r"keras\.utils\.(np|vis|generic|layer|data)_utils": "keras.utils",
    r"keras\.utils\.visualize_util\.plot": "keras.utils.plot_model",
    r"keras\.initializations": "keras.initializers",
    r"keras\.initializers\.normal": "keras.initializers.RandomNormal",
    r"keras\.initializers\.uniform": "keras.initializers.RandomUniform",
    r"keras\.objectives": "keras.losses",
    r"keras\.(?:losses|metrics)\.(?:mse|MSE)": "keras.losses.mean_squared_error",
    r"keras\.(?:losses|metrics)\.(?:mae|MAE)": "keras.losses.mean_absolute_error",
    r"keras\.losses\.huber_loss": "keras.losses.huber",
    r"keras\.callbacks\.(callbacks|tensorboard_v[12])": "keras.callbacks",
    r"keras\.backend\.(tensorflow_backend|common)": "keras.backend",
    r"keras\.backend\.(image_dim_ordering|set_image_dim_ordering)": rf"{OLD_KERAS}.\1",
    r"keras\.(layers|backend)\.np": "numpy",
    r"keras\.optimizers\.optimizer_v2": "keras.optimizers",  # the module inside the package of that name
    r"keras\.optimizers\.OptimizerV2": "keras.optimizers.Optimizer",
    r"keras\.backend\.tf": "tensorflow",
}
_ROOTS = {
    r"tensorflow\.(python|contrib|compat\.v[12])\.keras": "tensorflow.keras",
    r"tensorflow\.optimizers(?=\.legacy)": "tensorflow.keras.optimizers",
}
_ELSEWHERE = {
    r"tensorflow\.set_random_seed": "tensorflow.random.set_seed",
    r"tensorflow\.random\.set_random_seed": "tensorflow.random.set_seed",
    r"tensorflow\.(ConfigProto|GPUOptions|Session|InteractiveSession|logging|(get|reset)_default_graph"
    r"|global_variables_initializer)": r"tensorflow.compat.v1.\1",
    r"tensorflow\.log": "tensorflow.math.log",
    r"rl\.keras_future\.Model": "tensorflow.keras.models.Model",
    r"rl\.keras_future\.concatenate": "tensorflow.keras.layers.concatenate",
    r"rl\.core\.MultiInputProcessor": "rl.processors.MultiInputProcessor",
    r"gym\.(core\.)?GoalEnv": "gym.Env",
    r"gym\.wrappers\.(monitor(ing)?\.)?Monitor": f"{OLD_GYM}.Monitor",
    r"(gym\.envs(\.registration)?\.registry)\.env_specs": r"\1",
    r"(gym\.envs(\.registration)?\.registry)\.all": r"\1.values",
    r"numpy\.(int|float|complex|object|str)": r"\1",
    r"numpy\.bool8?": "numpy.bool_",
    r"numpy\.(Inf|Infinity|infty|PINF)": "numpy.inf",
    r"numpy\.(NaN|NAN)": "numpy.nan",
    r"numpy\.float_": "numpy.float64",
    r"numpy\.int0": "numpy.intp",
    r"numpy\.unicode_?": "numpy.str_",
    r"numpy\.string_": "numpy.bytes_",
    r"numpy\.(cum)?product": r"numpy.\1prod",
    r"numpy\.alltrue": "numpy.all",
    r"numpy\.sometrue": "numpy.any",
    r"numpy\.round_": "numpy.round",
    r"numpy\.mat": "numpy.asmatrix",
    r"numpy\.math": "math",
}
_OLD_API = {
    r"gym\.(envs\.(registration\.)?)?make": f"{OLD_GYM}.make",
    r"gym\.(?:core\.)?((Observation|Reward)Wrapper)": rf"{OLD_GYM}.\1",
    r"gym\.wrappers\.(time_limit\.)?TimeLimit": f"{OLD_GYM}.TimeLimit",
}
_STILL_IN_KERAS_BACKEND = "backend|clear_session|(set_)?(epsilon|floatx|image_data_format)|get_uid|is_keras_tensor"

# Calls that nothing needs any more. Turning eager execution off even breaks Keras 3.
NEEDLESS = r"gym\.(configuration\.)?undo_logger_setup|keras\.backend\.(set_session|set_learning_phase)"
GRAPH_MODE = (
    r"tensorflow\.(compat\.v1\.|python\.framework\.ops\.)?"
    r"(disable_eager_execution|enable_eager_execution|disable_v2_behavior)"
)
GONE = {
    r"gym\.envs\.classic_control\.rendering": "draw with pygame, as gym's own environments now do",
    r"gym\.envs\.toy_text\.discrete": "extend gym.Env, and write step() and reset()",
    r"gym\.(upload|scoreboard|monitoring|benchmarks)": "the service has closed, so remove this",
    r"gym\.spaces\.prng": "use the space's own seed()",
    r"keras\.backend\.(function|get_session|learning_phase|placeholder)": "call the model, under a tf.GradientTape",
    r"keras\.layers\.(LocallyConnected[12]D|Highway|MaxoutDense)": "write it as a keras.Layer of your own",
    r"keras\.layers\.Merge": "join the models' outputs with Concatenate or Add, in a functional Model",
    r"rl\.callbacks\.WandbLogger": "keras-rl2 lacks it, so call wandb.log from a Callback of your own",
    r"keras\.layers\.TimeDistributedDense": "use Dense",
    r"keras\.models\.model_from_(config|yaml)": "use keras.Model.from_config or model_from_json",
    r"keras\.utils\.(multi_gpu_model|training_utils)": "use the model as it is",
    r"keras\.(engine|legacy\.interfaces|wrappers\.scikit_learn)": "use Keras 3's public names",
    r"tensorflow\.(contrib|placeholder)": "write this with Keras layers",
    r"numpy\.asscalar": "use the array's item()",
    r"numpy\.asfarray": "use np.asarray(..., dtype=float)",
    r"numpy\.in1d": "use np.isin",
    r"numpy\.trapz": "use np.trapezoid",
}
# What `from module import *` brings, as far as any rule cares.
STARRED = {
    "keras.optimizers": OPTIMIZERS,
    "keras.models": "Model|Sequential|load_model|clone_model|model_from_json",
    "keras.layers": r"Input|Dense|Flatten|Embedding|Permute|Reshape|Lambda|Dropout|Activation|Concatenate|concatenate"
    r"|merge|Merge|BatchNormalization|(CuDNN)?(LSTM|GRU)|SimpleRNN|(Conv(olution)?|(Max|Average)Pooling)[123]D",
    "keras.callbacks": "TensorBoard",
    "gym": "make|Env|(Observation|Reward|Action)?Wrapper",
}


def starts(pattern: str, name: str) -> re.Match[str] | None:
    """Whether `name` is what the pattern describes, or something inside it."""
    return re.match(rf"(?:{pattern})(?!\w)", name)


def _moved(name: str, moves: Mapping[str, str]) -> str:
    for pattern, target in moves.items():
        if found := starts(pattern, name):
            name = found.expand(target) + name[found.end() :]
    return name


@cache
def plain(name: str) -> str:
    """One spelling for all that mean the same, so that a rule needs to know only that."""
    name = _moved(
        name, _ROOTS | {r"tensorflow\.keras|tf_keras": "keras", r"tensorflow\.optimizers": "keras.optimizers"}
    )
    return _moved(_moved(name, _ELSEWHERE).replace("tensorflow.keras.", "keras."), _KERAS_3)


@cache
def today(name: str, old_gym: bool, keras_2: bool) -> str:
    """What to write for `name`, in a script for gym's old API or not, and for tf-keras or Keras 3."""
    name = _moved(name, _ELSEWHERE | (_OLD_API if old_gym else {}))
    if keras_2:  # `keras` itself is still Keras 3
        kept = starts(r"(tensorflow\.)?keras\.optimizers\.legacy", name)
        return _moved(name if kept or not starts("keras", name) else plain(name), {"keras": "tensorflow.keras"})
    name = _moved(name, _ROOTS | {r"tf_keras(?!\.src)": "tensorflow.keras"})
    if not starts(r"(tensorflow\.)?keras", name) or starts(r"keras\.src(?!\.(engine|optimizers\.legacy))", name):
        return name
    new = _moved(name.removeprefix("tensorflow."), _KERAS_3)
    only_there = starts(
        rf"keras\.backend(?!\.({_STILL_IN_KERAS_BACKEND})\b)|keras\.preprocessing\.(text|image\.Im\w+)", new
    )
    in_tensorflow = only_there or (name.startswith("tensorflow.") and starts("keras", new))
    return f"tensorflow.{new}" if in_tensorflow else new
