"""The part of `ovnlb migrate` that uses Octavia's database, through Octavia's own code."""
