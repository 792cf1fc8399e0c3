"""Classical time series methods: preprocessing, peaks, correlation, trends and forecasting."""
