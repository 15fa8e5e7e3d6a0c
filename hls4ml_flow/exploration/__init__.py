"""Design points for one model: their latency, area and score error."""
