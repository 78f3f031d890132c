"""kube-scheduler in time: its queue, and the changes that wake a stuck pod."""
