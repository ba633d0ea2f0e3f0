"""`amiss watch`: a monitor that learns each service, follows it, and tells of its incidents."""
