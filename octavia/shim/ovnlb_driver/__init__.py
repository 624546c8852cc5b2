"""The part of ovnlb that Octavia loads. It translates; the daemon decides."""
