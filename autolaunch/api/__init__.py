"""The functions behind `autolaunch.plan()` and `autolaunch.serve()`."""
