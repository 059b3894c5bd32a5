"""What the driver can ask of a worker in a distributed run, and the outputs that workers hold."""
