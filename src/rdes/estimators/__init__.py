"""The estimators that users call, and the fitted model behind them."""
