"""What `train` can be asked for. docs/training.md explains each option."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.windows import MAX_WINDOW
from hls4ml_flow.records import Record

Form = Literal["dense", "conv", "lstm", "gru"]
ModelKind = Literal["ae", "vae"]
ScoreKind = Literal["sum", "reconstruction", "latent", "nll"]
Likelihood = Literal["mse", "bce", "gaussian"]
ConditioningKind = Literal["regression", "regime", "global"]

_SEQUENCE_WINDOW = 8


class Options(Record):
    model_config = ConfigDict(allow_inf_nan=False)

    conditioning: ConditioningKind = "regression"
    interpolate: bool = True
    discover_regimes: bool = False
    keep_outliers: bool = False
    baseline_rows: int = Field(default=20, ge=0, le=4096)
    smoothing_shift: int | None = Field(default=None, ge=0, le=8)

    form: Form = "dense"
    window: int | None = Field(default=None, ge=1, le=MAX_WINDOW)
    model: ModelKind = "ae"
    hidden: tuple[PositiveInt, ...] | None = None
    latent: NonNegativeInt | None = None
    """Chosen from the data if None. 0 is only ever chosen, and means no network."""
    conditional: bool = False
    likelihood: Likelihood = "mse"
    beta: float = Field(default=1.0, ge=0)
    prior_components: PositiveInt = 1

    fleet_variation: float = Field(default=1.0, ge=0)
    mi_penalty: float = Field(default=0.0, ge=0)
    adversary: float = Field(default=0.0, ge=0)
    steps: PositiveInt = 1000
    learning_rate: float = Field(default=0.01, gt=0)
    seed: int = Field(default=0, ge=0, lt=2**63)

    score: ScoreKind = "sum"
    latent_share: float = Field(default=0.5, gt=0, lt=1)
    holdout: float = Field(default=0.25, gt=0, le=0.5)
    false_alarm_rate: float = 0.01
    warning_rate: float | None = None

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            options = cls(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            flag = str(problem["loc"][0]).replace("_", "-")
            raise FlowError(f"--{flag} is {problem['input']!r}. {problem['msg']}.") from None
        options.rates()
        if options.latent == 0:
            raise FlowError("--latent is 0. Give at least 1, or leave it out.")
        if options.score == "nll" and options.likelihood != "gaussian":
            raise FlowError("--score nll needs a learned variance. Add --likelihood gaussian.")
        if options.model != "vae" and (options.prior_components > 1 or options.beta != 1):
            raise FlowError("--beta and --prior-components belong to a VAE. Add --model vae.")
        if options.form != "dense" and options.window == 1:
            raise FlowError(
                f"--form {options.form} reads a sequence, and --window 1 is a single row. Give a "
                "longer window, or use --form dense."
            )
        if options.form != "dense" and options.hidden == ():
            raise FlowError(
                f"--form {options.form} needs a layer, and --hidden is empty. Give a size such as "
                "16, or use --form dense for a linear network."
            )
        return options

    def latent_size(self) -> int:
        if not self.latent:
            raise FlowError(
                "This model has no network, as its data varies in one direction only. Train with "
                "more features, a --window or --model vae."
            )
        return self.latent

    def window_rows(self) -> int:
        return self.window or (1 if self.form == "dense" else _SEQUENCE_WINDOW)

    def rates(self) -> tuple[float, float]:
        """The wanted shares of healthy rows that alarm, and that warn."""
        return self.false_alarm_rate, checked_warning_rate(self.false_alarm_rate, self.warning_rate)


def checked_warning_rate(false_alarm_rate: float, warning_rate: float | None) -> float:
    if not 0 < false_alarm_rate <= 0.5:
        raise FlowError(
            f"--false-alarm-rate is {false_alarm_rate}. Give a share above 0 and up to 0.5, such "
            "as 0.01 for 1%."
        )
    if warning_rate is None:
        return min(5 * false_alarm_rate, 0.5)
    if not false_alarm_rate <= warning_rate < 1:
        raise FlowError(
            f"--warning-rate is {warning_rate}. Give a share from the false-alarm rate "
            f"({false_alarm_rate}) up to 1."
        )
    return warning_rate


PLAIN: Mapping[str, Any] = {
    "conditioning": "global",
    "baseline_rows": 0,
    "score": "reconstruction",
    "hidden": (32,),
    "steps": 2000,
}
"""The textbook autoencoder: one mean and scale for all rows, and the reconstruction error."""
