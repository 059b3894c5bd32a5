"""Small utilities that know nothing of MapReduce."""
