// The steps that turn a window of one channel into features. Each is one pass over a signal, or
// one operation on the accumulator. docs/spectrum.md gives their order and their arithmetic.
package hf_spectrum_pkg;
  localparam logic [3:0] IDLE = 0;
  localparam logic [3:0] MEAN = 1;
  localparam logic [3:0] ENERGY = 2;  // of the signal, less its mean
  localparam logic [3:0] SCALE = 3;  // counts that energy's leading zeros
  localparam logic [3:0] LOAD = 4;  // shifts the signal up by half as many
  localparam logic [3:0] STAGE = 5;  // of the transform
  localparam logic [3:0] HANN = 6;
  localparam logic [3:0] BAND = 7;
  localparam logic [3:0] NORMALISE = 8;  // the whole part of a logarithm
  localparam logic [3:0] DIGIT = 9;  // one bit of its fraction
  localparam logic [3:0] EMIT = 10;
  localparam logic [3:0] EDGE = 11;  // of an order band, from the speed
  localparam logic [3:0] SQUARE = 12;
  localparam logic [3:0] POWER = 13;
  localparam logic [3:0] FOURTH = 14;
  localparam logic [3:0] PEAK = 15;

  // Which signal is being worked on.
  localparam logic [1:0] SAMPLES = 0, CARRIER = 1, ENVELOPE = 2;

  // The cycles of one tick in a folded design.
  localparam logic [2:0] WRITE_PHASE = 0, READ_PHASE = 3, LAST_PHASE = 4;
endpackage
