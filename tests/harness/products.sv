// Checks hf_multiply and hf_square against `*`, on the ends of each range and on random values.
module products;
  localparam int CASES = 8;
  localparam int A[CASES] = '{2, 29, 18, 19, 25, 25, 7, 37};
  localparam int B[CASES] = '{9, 3, 18, 15, 15, 25, 22, 20};

  logic clk = 0;
  int cycle = 0;

  function automatic longint draw(input int bits);
    case ($urandom % 6)
      0: return -(64'sd1 << bits - 1);
      1: return (64'sd1 << bits - 1) - 1;
      2: return -1;
      default: return $signed({$urandom, $urandom}) >>> 64 - bits;
    endcase
  endfunction

  for (genvar i = 0; i < CASES; i++) begin : g_case
    longint a[3], b[3];
    logic signed [A[i]+B[i]-1:0] product;
    logic [2*B[i]-1:0] square;

    hf_multiply #(A[i], B[i]) multiplier (clk, A[i]'(a[0]), B[i]'(b[0]), product);
    hf_square #(B[i]) squarer (clk, B[i]'(b[0]), square);

    always @(posedge clk) begin
      a <= '{draw(A[i]), a[0], a[1]};
      b <= '{draw(B[i]), b[0], b[1]};
      if (cycle > 4 && 64'(product) != a[2] * b[2]) $fatal(1, "%0d * %0d", a[2], b[2]);
      if (cycle > 4 && 64'(square) != b[2] * b[2]) $fatal(1, "%0d squared", b[2]);
    end
  end

  initial begin
    for (; cycle < 5000; cycle++) repeat (2) #1 clk = !clk;
    $display("All products agree");
    $finish;
  end
endmodule

// As much of the ECP5's block as hf_dsp uses. Yosys has no model of it.
module MULT18X18D #(
    parameter REG_INPUTA_CLK = "NONE", REG_INPUTB_CLK = "NONE", REG_OUTPUT_CLK = "NONE", GSR = ""
) (
    input CLK0, CE0, RST0, SIGNEDA, SIGNEDB, SOURCEA, SOURCEB,
    input A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17,
    input B0, B1, B2, B3, B4, B5, B6, B7, B8, B9, B10, B11, B12, B13, B14, B15, B16, B17,
    input C0, C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13, C14, C15, C16, C17,
    output P0, P1, P2, P3, P4, P5, P6, P7, P8, P9, P10, P11, P12, P13, P14, P15, P16, P17, P18, P19,
          P20, P21, P22, P23, P24, P25, P26, P27, P28, P29, P30, P31, P32, P33, P34, P35
);
  wire [17:0] a = {A17, A16, A15, A14, A13, A12, A11, A10, A9, A8, A7, A6, A5, A4, A3, A2, A1, A0};
  wire [17:0] b = {B17, B16, B15, B14, B13, B12, B11, B10, B9, B8, B7, B6, B5, B4, B3, B2, B1, B0};
  logic [17:0] a_q, b_q;
  logic [35:0] p_q;
  wire [17:0] x = REG_INPUTA_CLK == "CLK0" ? a_q : a, y = REG_INPUTB_CLK == "CLK0" ? b_q : b;
  wire [35:0] p = {{18{SIGNEDA && x[17]}}, x} * {{18{SIGNEDB && y[17]}}, y};

  always @(posedge CLK0) if (CE0) {a_q, b_q, p_q} <= RST0 ? '0 : {a, b, p};

  assign {
    P35, P34, P33, P32, P31, P30, P29, P28, P27, P26, P25, P24, P23, P22, P21, P20, P19, P18, P17,
    P16, P15, P14, P13, P12, P11, P10, P9, P8, P7, P6, P5, P4, P3, P2, P1, P0
  } = REG_OUTPUT_CLK == "CLK0" ? p_q : p;
endmodule
