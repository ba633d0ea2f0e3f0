"""The HTML report: one page that opens offline, and says whether anything is wrong, where and why."""
