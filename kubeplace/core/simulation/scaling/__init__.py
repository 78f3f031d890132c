"""The HorizontalPodAutoscaler controller, under the load that the action ``traffic`` sets.

`metrics.py` turns the load into a recommendation, and `behavior.py` limits how fast that is followed. `scaler.py` does
both for one workload, and `autoscalers.py` holds all the scalers of a run.
"""
