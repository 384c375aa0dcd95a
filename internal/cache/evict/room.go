package evict

import (
	"context"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/filesys"
)

// roomTries bounds the evictions for one write, since another program may be
// taking the room as fast as it is made.
const roomTries = 4

// MakeRoomWhenFull is a [filesys.Hook]. The disk can be full while the folder is
// within its limit, since what is on its way in does not count yet and other
// programs use the disk too. So a write that fails evicts, and is tried again.
//
// Without a limit, nobody has agreed to lose anything. And a run that has all that it
// needs does not give that up for a record that it can do without.
func (l *Limit) MakeRoomWhenFull(call *filesys.Call, do func() error) error {
	err := do()
	if l.Max <= 0 || !filesys.Full(err) || !l.Store.Filling() {
		return err
	}
	switch call.Op {
	case filesys.Create, filesys.Mkdir, filesys.Write, filesys.Rename:
		for try := 0; try < roomTries && filesys.Full(err) && l.makeRoom(call.Lacking); try++ {
			err = do()
		}
	case filesys.Sync:
		// A network file system may say it only now, and the bytes are lost. The room is for the next try.
		l.makeRoom(l.Max / 10)
	default:
		// Eviction makes these calls itself.
	}
	return err
}

// makeRoom reports whether it freed anything. It evicts nothing if all that it could
// evict would not be enough.
func (l *Limit) makeRoom(wanted int64) bool {
	ctx := l.Tasks.Context()
	made, _ := l.makingRoom.Do(ctx, struct{}{}, func() (bool, error) {
		usage, _, err := Measure(ctx, l.Store, l.Trees)
		if err != nil {
			return false, err
		}
		candidates, enough := l.firstToFree(ctx, l.withoutUnsent(ctx, usage.OldestFirst()), max(wanted, 1))
		if !enough {
			return false, nil
		}
		freed := l.evictUntil(ctx, candidates, max(wanted, 1))
		l.Store.Log.WarnOnce("room", "the disk is full although the cache folder is within --max-size, so the least recently used was evicted; lower --max-size, or give the folder more room",
			zap.String("folder", l.Store.Disk.Path("")))
		return freed > 0, nil
	})
	return made
}

// firstToFree picks from the front what can be evicted now, until that adds up to the bytes wanted.
func (l *Limit) firstToFree(ctx context.Context, all []*Files, wanted int64) (picked []*Files, enough bool) {
	for _, f := range all {
		if f.onlyRecords() {
			continue // records alone free next to nothing
		}
		if release, ok := l.claim(ctx, f); ok {
			release()
			picked, wanted = append(picked, f), wanted-f.size()
		}
		if wanted <= 0 {
			break
		}
	}
	return picked, wanted <= 0
}
