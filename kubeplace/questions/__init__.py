"""One package for each question that kubeplace answers, with its public function and its result type.

`diagnosis` and `fixes` are shared by the others. Read `diagnosis` and then `pending` first.
"""
