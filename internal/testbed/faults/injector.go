// Package faults makes a cache's disk or bucket fail, hang or run short at a chosen
// call. A test first records the calls of some work, and then repeats that work with
// a fault at each of them.
package faults

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/internal/filesys"
)

// Place is where a call goes.
type Place string

// The places.
const (
	OnDisk   Place = "disk"
	InBucket Place = "bucket"
)

// Point is one call. It is not known by its position among all calls, because
// goroutines make those in a different order each time.
type Point struct {
	Place Place
	Op    filesys.Op
	// Path is below the injector's root, and has "*" for each random name.
	Path string
	// Earlier counts the same calls before this one.
	Earlier int
}

func (p Point) String() string { return fmt.Sprintf("%s %s %s #%d", p.Place, p.Op, p.Path, p.Earlier) }

// Injector stands before one cache's disk and bucket. With no fault set, it only records.
type Injector struct {
	// Root is the folder that holds the cache folder, which must be called "cache".
	Root string

	mu      sync.Mutex
	counts  map[Point]int // of points whose Earlier is zero
	fault   *Fault
	at      *Point // nil for at once
	reached bool
}

// CacheDir is the folder that the [Deleted] fault deletes.
func (in *Injector) CacheDir() string { return filepath.Join(in.Root, "cache") }

// StrikeAt sets a fault that begins at a point.
func (in *Injector) StrikeAt(fault Fault, at Point) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.fault, in.at, in.reached = &fault, &at, false
}

// Strike sets a fault that begins with the next call that it applies to.
func (in *Injector) Strike(fault Fault) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.fault, in.at, in.reached = &fault, nil, false
}

// Heal ends the fault, and reports whether it had begun.
func (in *Injector) Heal() (reached bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.fault = nil
	return in.reached
}

// Points lists the calls so far, in a steady order.
func (in *Injector) Points() (points []Point) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for point, count := range in.counts {
		for point.Earlier = range count {
			points = append(points, point)
		}
	}
	slices.SortFunc(points, func(a, b Point) int { return cmp.Compare(a.String(), b.String()) })
	return points
}

// Files is for the cache's options. It skips syncs, which no test can observe.
func (in *Injector) Files() filesys.FS {
	return filesys.FS{Hook: func(call *filesys.Call, do func() error) error {
		if call.Op == filesys.Sync {
			do = func() error { return nil }
		}
		return in.around(context.Background(), OnDisk, call, do)
	}}
}

var (
	randomName = regexp.MustCompile(`(tfcache-work-|blob-|put-|probe-)[^/.]*`)
	subfolder  = regexp.MustCompile(`(tfcache-work-\*/)\d+`)
	linkRecord = regexp.MustCompile(`(/links/\w+/)\w+`)
)

func (in *Injector) around(ctx context.Context, place Place, call *filesys.Call, do func() error) error {
	path := randomName.ReplaceAllString(filepath.ToSlash(strings.TrimPrefix(call.Path, in.Root)), "$1*")
	path = linkRecord.ReplaceAllString(subfolder.ReplaceAllString(path, "$1*"), "$1*")
	if fault := in.count(Point{Place: place, Op: call.Op, Path: path}); fault != nil {
		return fault.strike(victim{ctx, call, do, in.CacheDir()})
	}
	return do()
}

// count returns the fault that strikes a call, or nil.
func (in *Injector) count(point Point) *Fault {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.counts == nil {
		in.counts = map[Point]int{}
	}
	in.counts[point]++
	point.Earlier = in.counts[point] - 1
	switch {
	case in.fault == nil, !in.fault.AppliesTo(point), in.reached && !in.fault.lasts:
		return nil
	case in.reached, in.at == nil, *in.at == point:
		in.reached = true
		return in.fault
	}
	return nil
}
