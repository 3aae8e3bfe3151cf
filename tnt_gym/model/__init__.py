"""What every part of the library speaks of: recordings, and the POMDP with its transitions and emissions."""
