package parallel

// pause lends the core to its other hardware thread for some nanoseconds.
func pause()
