// The bus that rewrites memories in the field. The compiler reads the sections from this file.
package hf_load_pkg;
  typedef struct packed {
    logic        shift;    // data holds an entry's next bit, highest first
    logic        data;
    logic        write;    // that bit is the entry's last
    logic [3:0]  section;
    logic [23:0] address;
  } load_t;

  localparam int BUS_BITS = 31;

  // The sections of an image, in order. A design has only some of the memories.
  /* verilator lint_off UNUSEDPARAM */
  localparam logic [3:0] HARDWARE = 0;
  localparam logic [3:0] DESIGN = 1;
  localparam logic [3:0] SIGNATURE = 2;
  localparam logic [3:0] BOX = 3;
  localparam logic [3:0] COEFFICIENT = 4;
  localparam logic [3:0] LIMIT = 5;
  localparam logic [3:0] LEVEL = 6;
  localparam logic [3:0] RUN = 7;
  localparam logic [3:0] PASS = 8;
  localparam logic [3:0] BIAS = 9;
  localparam logic [3:0] SEGMENT = 10;
  localparam logic [3:0] TILE = 11;
  localparam logic [3:0] CHECKSUM = 12;
  localparam int SECTIONS = 13;
  /* verilator lint_on UNUSEDPARAM */
endpackage
