"""Users' tables and waveforms, read into a `Dataset`.

A table goes through `sources` (and `text`), `names` and `table`. Waveforms go through `signals`,
`captures`, `takes` and `waveforms`. On the first reading, `planning` decides which the data is.
"""
