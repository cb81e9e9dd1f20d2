"""The command line: it parses options, calls one public function and prints the result."""
