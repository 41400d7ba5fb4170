"""The toolkits, by accelerator. An accelerator that needs nothing installed has no entry."""

from shipway.toolkits.cuda import CudaToolkit
from shipway.toolkits.rocm import RocmToolkit
from shipway.toolkits.toolkit import Toolkit

TOOLKITS: dict[str, Toolkit] = {"cuda": CudaToolkit(), "rocm": RocmToolkit()}


def toolkit_for(accelerator: str | None) -> Toolkit:
    return TOOLKITS.get(str(accelerator), Toolkit())
