package flight

// Mutex is a lock to hold across I/O. Unlike with [sync.Mutex], a wait for it lets
// the clock of [testing/synctest] move on, so a test can make that I/O hang.
type Mutex chan struct{}

// NewMutex returns an unlocked mutex.
func NewMutex() Mutex { return make(Mutex, 1) }

// Lock waits for the mutex.
func (m Mutex) Lock() { m <- struct{}{} }

// Unlock releases it.
func (m Mutex) Unlock() { <-m }
