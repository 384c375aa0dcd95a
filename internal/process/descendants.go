package process

import "os"

// A relation is one running process, as the system lists it.
type relation struct{ pid, parent, group int }

// descendantsOf returns what a process has started, directly or not, leaving out
// whatever has left its process group and so would not get a Ctrl-C either.
func descendantsOf(pid int) (found []*os.Process) {
	children, group := map[int][]relation{}, 0
	for _, process := range listProcesses() {
		children[process.parent] = append(children[process.parent], process)
		if process.pid == pid {
			group = process.group
		}
	}
	for waiting := children[pid]; len(waiting) > 0; waiting = waiting[1:] {
		next := waiting[0]
		if next.group != group {
			continue
		}
		waiting = append(waiting, children[next.pid]...)
		delete(children, next.pid) // the list is not made in one instant, and a reused number could form a loop
		if process, err := os.FindProcess(next.pid); err == nil {
			found = append(found, process)
		}
	}
	return found
}
