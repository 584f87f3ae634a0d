package pool

// LastSerial returns the serial of the newest handle.
func LastSerial() uint64 {
	handles.Lock()
	defer handles.Unlock()
	return handles.lastSerial
}
