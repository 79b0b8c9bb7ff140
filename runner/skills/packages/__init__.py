"""Install, update, remove and search for skills that other people publish."""
