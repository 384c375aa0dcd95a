package main

import "runtime"

// heapFloor is what the collector is led to believe is always in use. A server's
// live heap is a few megabytes, so under load it would otherwise collect dozens of
// times a second. Raising GOGC instead would multiply a large heap as well.
const heapFloor = 24 << 20

// raiseHeapFloor holds the floor until release is called. Its pages are never
// touched, so they are not resident.
func raiseHeapFloor() (release func()) {
	floor := make([]byte, heapFloor)
	return func() { runtime.KeepAlive(floor) }
}
