"""Bin packing with bins of many sizes and prices, in numbers alone. It knows nothing of Kubernetes."""
