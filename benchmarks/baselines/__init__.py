"""What gpmr is compared with: the same jobs in other libraries, and floors."""
