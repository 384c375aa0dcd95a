package faults

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/storage"
)

// Fault is one way to go wrong.
type Fault struct {
	Name  string
	Place Place
	// Cause is what an error must say, if the fault makes some work fail.
	Cause string

	ops    []filesys.Op // that it strikes; none is all
	lasts  bool         // it also strikes every later call, until it is healed
	strike func(victim) error
}

// victim is a call that a fault strikes.
type victim struct {
	ctx      context.Context
	call     *filesys.Call
	do       func() error
	cacheDir string
}

// AppliesTo reports whether the fault can strike a call.
func (f Fault) AppliesTo(point Point) bool {
	return point.Place == f.Place && (f.ops == nil || slices.Contains(f.ops, point.Op))
}

// DiskHang is how long a disk hangs. Nothing can cut a call to a disk short, so it ends by itself.
const DiskHang = 45 * time.Second

// The faults of a disk.
var (
	FailsOnce     = diskError("fails once", syscall.EIO, false)
	Breaks        = diskError("breaks", syscall.EIO, true)
	Fills         = diskError("fills", syscall.ENOSPC, true, filesys.Create, filesys.Mkdir, filesys.Write, filesys.Sync)
	TurnsReadOnly = diskError("turns read-only", syscall.EROFS, true, filesys.Create, filesys.Mkdir, filesys.Write, filesys.Rename, filesys.Remove, filesys.SetAttr, filesys.Lock)
	NoDescriptors = diskError("has no descriptors", syscall.EMFILE, true, filesys.Open, filesys.Create, filesys.ReadDir, filesys.Lock)
	Stalls        = Fault{Name: "stalls", Place: OnDisk, strike: func(v victim) error {
		time.Sleep(DiskHang)
		return v.do()
	}}
	Deleted = Fault{Name: "is deleted", Place: OnDisk, Cause: syscall.ENOENT.Error(), strike: func(v victim) error {
		// It goes in one step, so that the fault is at this call and at no other goroutine's next.
		_ = os.Rename(v.cacheDir, v.cacheDir+".deleted")
		_ = filesys.FS{}.RemoveAll(v.cacheDir + ".deleted")
		return v.do()
	}}
)

// diskError writes half of what it is given, and closes a file all the same, as a system does.
func diskError(name string, errno syscall.Errno, lasts bool, ops ...filesys.Op) Fault {
	return Fault{Name: name, Place: OnDisk, Cause: errno.Error(), ops: ops, lasts: lasts, strike: func(v victim) error {
		if whole := v.call.Data; v.call.Op == filesys.Write || v.call.Op == filesys.Close {
			v.call.Data = whole[:len(whole)/2]
			_ = v.do()
			v.call.Data = whole
		}
		return &fs.PathError{Op: string(v.call.Op), Path: v.call.Path, Err: errno}
	}}
}

var (
	errReset   = fmt.Errorf("%w: connection reset", storage.ErrUnavailable)
	errExpired = errors.New("ExpiredToken: the token has expired")
)

// The faults of a bucket. Its downloads and listings come in parts, so these also cut those short.
var (
	DropsOnce = Fault{Name: "drops a request", Place: InBucket, Cause: errReset.Error(), strike: func(victim) error { return errReset }}
	GoesDown  = Fault{Name: "goes down", Place: InBucket, Cause: errReset.Error(), lasts: true, strike: DropsOnce.strike}
	Refuses   = Fault{Name: "refuses the key", Place: InBucket, Cause: errExpired.Error(), lasts: true, strike: func(victim) error { return errExpired }}
	HangsOnce = Fault{Name: "hangs once", Place: InBucket, Cause: "does not answer", strike: func(v victim) error {
		<-v.ctx.Done()
		return v.ctx.Err()
	}}
	Hangs      = Fault{Name: "hangs", Place: InBucket, Cause: HangsOnce.Cause, lasts: true, strike: HangsOnce.strike}
	LosesReply = Fault{Name: "loses a reply", Place: InBucket, Cause: errReset.Error(), ops: []filesys.Op{opPut, opSwap, opDelete}, strike: func(v victim) error {
		_ = v.do()
		return errReset
	}}
)

// All lists every fault.
func All() []Fault {
	return []Fault{FailsOnce, Breaks, Fills, TurnsReadOnly, NoDescriptors, Stalls, Deleted, DropsOnce, GoesDown, Refuses, HangsOnce, Hangs, LosesReply}
}
