"""The one class of cumm that spconv's layers hold."""

from typing import ClassVar


class Activation:
    """What a convolution applies to its result. Pickles set its state, so it is no `enum.Enum`."""

    None_: ClassVar["Activation"]
    ReLU: ClassVar["Activation"]
    Sigmoid: ClassVar["Activation"]
    LeakyReLU: ClassVar["Activation"]

    def __init__(self, value: int) -> None:
        self.value = value

    def __int__(self) -> int:
        return self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self.value == other.value

    def __hash__(self) -> int:
        return self.value

    def __getstate__(self) -> int:
        return self.value

    def __setstate__(self, value: int) -> None:
        self.value = value


Activation.None_, Activation.ReLU, Activation.Sigmoid, Activation.LeakyReLU = map(
    Activation, range(4)
)
