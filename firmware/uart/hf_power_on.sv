// Holds rst for 255 cycles after configuration, and after the asynchronous run was last low.
// That outlasts the time that an iCE40's RAM blocks need to wake.
module hf_power_on (
    input  logic clk,
    input  logic run,
    output logic rst
);
  (* ASYNC_REG = "true" *) logic [1:0] run_q;
  logic [7:0] count_q;

  initial {run_q, count_q, rst} = 11'd1;

  always @(posedge clk) begin
    run_q <= {run_q[0], run};
    if (!run_q[1]) count_q <= '0;
    else if (!(&count_q)) count_q <= count_q + 1'b1;
    rst <= !(&count_q);
  end
endmodule
