// The engine's instruction formats. The compiler reads its field layout from this file.
package hf_program_pkg;
  // How a result is brought into its range.
  typedef struct packed {
    logic [5:0] spare_bits;   // how much narrower the range is than the engine's word
    logic       is_unsigned;
    logic       wraps;        // only for hls4ml models that ask for it
    logic       watched;      // a value at either end of the range saturates the row
  } limit_t;

  // Consecutive steps of the array. Each multiplies one word of values by one tile of weights.
  typedef struct packed {
    logic [11:0] wait_cycles;  // before the first step
    logic [15:0] more_steps;
    logic        takes_high;   // of values that are too wide to multiply in one step
    logic        takes_low;
    logic [17:0] read_address;
    logic [23:0] weight_address;
    logic        ends_pass;
    logic        ends_program;
  } run_t;

  // What happens to the sums of one pass, a group of WAYS at a time. Addresses count groups.
  typedef struct packed {
    logic [9:0]  more_groups;
    logic [15:0] keep;             // the ways of the last group that hold results
    logic [19:0] bias_address;
    logic [19:0] operand_address;
    logic [19:0] write_address;
    logic        stores;
    logic        relu_before;
    logic [5:0]  shift;
    logic        ties_to_even;
    logic        toward_zero;
    limit_t      sum_limit;
    logic        relu_after;
    logic        looks_up;
    logic [15:0] table_centre;
    logic [5:0]  offset_bits;
    limit_t      table_limit;
    logic        adds;
    logic        subtracts;
    logic        multiplies;
    logic        maximises;
    logic [5:0]  product_shift;
    logic        product_rounds;
    limit_t      combine_limit;
    logic [2:0]  tags;             // passed to the output
    logic        ends_program;
  } pass_t;

  localparam int LIMIT_BITS = 9;
  localparam int RUN_BITS = 74;
  localparam int PASS_BITS = 162;
endpackage
