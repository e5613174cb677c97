"""One short module for each public function: validate, call and store. None imports another."""
