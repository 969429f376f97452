"""What the rows are boiled down to, and how that varies with the rows. Private.

Every array of results is groups by labels by replicates. An estimate has one replicate.
"""
