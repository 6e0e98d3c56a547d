"""The review loop: alternate reviews and fixes, and measure whether the findings converge."""
