"""Forecasts of many steps. Their work is done when one is asked for, so that learning a row pays nothing for it."""
