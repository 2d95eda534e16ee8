"""One module for each sensor family. Drivers take bytes and return values; they never touch a port."""
