package userfile

import (
	"os"
	"sync"
)

// Pipes is for a reader that reads its files again and again. A pipe gives its
// content only once, so what was made of that is kept. The zero value is ready.
type Pipes[T any] struct {
	kept sync.Map // a path to its func() (T, error)
}

// Read calls read for a file, and only the first time for a pipe or a device.
func (p *Pipes[T]) Read(path string, read func() (T, error)) (T, error) {
	info, err := os.Stat(path)
	if err == nil && (info.Mode().IsRegular() || info.IsDir()) {
		p.kept.Delete(path)
	} else if err == nil {
		p.kept.LoadOrStore(path, sync.OnceValues(read))
	}
	if once, isPipe := p.kept.Load(path); isPipe {
		return once.(func() (T, error))()
	}
	return read()
}
