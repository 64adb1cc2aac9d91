"""What a record says of a training step."""

from typing import Literal

Precision = Literal["fp32", "tf32", "fp16", "bf16", "int8"]
Consumer = Literal["gpu", "cpu", "emulated"]
