"""kube-scheduler during a run: its loop (`loop.py`), its queue, and the changes that requeue a Pending pod."""
