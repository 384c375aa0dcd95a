package runner

import "sync"

// sharedLockFile lets a unit's environments run side by side on one lock file.
//
// An init may rewrite that file, for instance with a provider that only its own
// state needs, and another environment's client would then refuse to start, or save
// a plan that cannot be applied. So the file changes only while no other job uses it.
type sharedLockFile struct {
	// turn is held on the way in, so that no writer comes between a job's init and its command.
	turn  sync.Mutex
	users sync.RWMutex
}

// use runs a job's init, and keeps the file as that left it until release is called.
//
// While other jobs use the file, init is told to leave it alone. If it answers that it
// must write, it is called again once they have ended.
func (l *sharedLockFile) use(init func(readOnly bool) (mustWrite bool)) (release func()) {
	l.turn.Lock()
	if !l.users.TryLock() {
		l.users.RLock()
		l.turn.Unlock()
		if !init(true) {
			return l.users.RUnlock
		}
		l.users.RUnlock()
		l.turn.Lock()
		l.users.Lock()
	}
	defer l.turn.Unlock()
	init(false)
	l.users.Unlock()
	l.users.RLock()
	return l.users.RUnlock
}

// rewrite waits until a job can have the file to itself, as the user's own init must.
func (l *sharedLockFile) rewrite() (release func()) {
	l.turn.Lock()
	defer l.turn.Unlock()
	l.users.Lock()
	return l.users.Unlock
}
