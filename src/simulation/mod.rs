mod disk_faults;
