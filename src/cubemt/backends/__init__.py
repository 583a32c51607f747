"""What differs between devices: faster modules, and the sizes that suit them."""
