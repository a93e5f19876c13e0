"""What any model that holds our layers needs, whatever its class: a plan, mends and a check."""
