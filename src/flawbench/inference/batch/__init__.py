"""`run --batch`: the providers' batch APIs, and the jobs that are submitted to them."""
