"""The addresses and networks of `ipaddress`, whose stored types are in model/stored/ip.py."""
