"""Live sources of rows: pipes, growing files and MQTT.

Each takes a `tick` function and calls it whenever it is about to read or wait. At that moment
all rows handed out so far have been dealt with, so `tick` may save them, or raise to stop.
"""
