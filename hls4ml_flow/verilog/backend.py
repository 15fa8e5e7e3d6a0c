"""`backend="Verilog"` for hls4ml.

Every `import hls4ml` loads this module, so the compiler itself is imported only when it is used.
"""

from typing import Any

from hls4ml.backends.fpga.fpga_backend import FPGABackend
from hls4ml.model.flow import register_flow
from hls4ml.writer.writers import Writer


class VerilogWriter(Writer):
    def write_hls(self, model: Any) -> None:
        from hls4ml_flow.verilog.standalone import Standalone

        model.verilog = Standalone.write(model)


class VerilogBackend(FPGABackend):
    def __init__(self) -> None:
        super().__init__("Verilog")
        # hls4ml's shared passes settle every precision, as they do for its Vitis backend.
        self._default_flow = register_flow(
            "ip", ["infer_precision_types"], requires=["optimize"], backend=self.name
        )

    def _init_file_optimizers(self) -> dict[str, Any]:
        return {}

    def get_default_flow(self) -> str:
        return str(self._default_flow)

    def create_initial_config(
        self, multipliers: int = 16, io_type: str = "io_parallel", **_: Any
    ) -> dict[str, Any]:
        """`multipliers` is the most that the engine may use. It replaces the reuse factor."""
        return {"Multipliers": multipliers, "IOType": io_type, "HLSConfig": {}}

    def write(self, model: Any) -> None:
        self.writer.write_hls(model)

    def compile(self, model: Any) -> None:
        """Predictions run in a simulator process, so there is no library for hls4ml to load."""
        model.verilog.simulator.compile()

    def predict(self, model: Any, x: Any) -> Any:
        from hls4ml_flow.errors import FlowError

        if not hasattr(model, "verilog"):
            raise FlowError("The model is not compiled. Call its compile() first.")
        return model.verilog.predict(x)

    def build(self, model: Any, family: str = "xc7") -> dict[str, int]:
        """Synthesise with Yosys for `xc7`, `ecp5` or `ice40`, and return the cell counts."""
        from hls4ml_flow.verilog.synthesis import synthesise

        self.write(model)
        return synthesise(model.verilog.simulator.folder, model.verilog.simulator.top, family)
