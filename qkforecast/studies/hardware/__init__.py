"""A forecasting experiment on an IBM device: planned, submitted, collected and compared."""
