"""`amiss watch`: learns each service from a live source, follows it, and tells of its incidents."""
