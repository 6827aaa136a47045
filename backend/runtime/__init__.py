"""What every computation needs around it: a device, a memory budget, checked arguments and a report."""
