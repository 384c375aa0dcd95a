package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/storage"
)

// format is the version of the layout that this tfcache reads and writes.
const format = 1

// silenceMemory is how long other processes take one's word that the bucket hangs.
const silenceMemory = time.Minute

// CheckFormat refuses a folder or bucket of a later format, and a bucket that refuses
// this process. It reports whether the folder is marked with this format; if not,
// call MarkFormat. With warm set, it spares the bucket only a glance.
func (s *Store) CheckFormat(ctx context.Context, warm bool) (marked bool, err error) {
	raw, err := ReadAll(ctx, s.Disk, layout.Format)
	if Failure(err) != nil && !errors.Is(err, fs.ErrPermission) {
		return false, fmt.Errorf("reading the cache folder %s: %w", s.Disk.Path(""), err)
	}
	marked, err = knownFormat(raw, "the cache folder "+s.Disk.Path(""), "--cache-dir")
	if err != nil || s.outages == nil {
		return marked, err
	}
	if note, err := s.Disk.Stat(ctx, s.silenceKey()); err == nil && s.Now().Sub(note.Modified).Abs() < silenceMemory {
		s.outages.inherit()
	}
	u := lookup
	if warm {
		u = glance
	}
	if err := s.checkBucket(ctx, u); !errors.Is(err, storage.ErrUnavailable) {
		return marked, err
	}
	return marked, nil
}

func knownFormat(raw []byte, place, flag string) (bool, error) {
	found, _ := strconv.Atoi(strings.TrimSpace(string(raw)))
	if found > format {
		return false, remedy.Add(fmt.Errorf("%s has format v%d, and this tfcache reads only v%d", place, found, format), fmt.Sprintf("upgrade tfcache, or choose another %s", flag))
	}
	return found == format, nil
}

// MarkFormat writes the format's version into the folder.
func (s *Store) MarkFormat(ctx context.Context) error {
	return s.put(ctx, layout.Format, []byte(strconv.Itoa(format)+"\n"))
}

// checkBucket reads the bucket's format. That is written once, so if it is missing
// or has another date than before, the bucket has been emptied and is filled again.
func (s *Store) checkBucket(ctx context.Context, u urgency) error {
	raw, info, err := readWithInfo(ctx, s.outages.as(u), layout.Format)
	if Failure(err) != nil {
		return err
	}
	_, refusal := knownFormat(raw, "the bucket "+s.Bucket.String(), "--storage")
	s.outages.setUnusable(refusal)
	if refusal != nil {
		return refusal
	}
	if err != nil && !s.Uploading(layout.Format) && s.MarkFormat(ctx) == nil {
		s.Upload(layout.Format)
	}
	if date := info.Modified.Unix(); s.bucketDate.Swap(date) != date {
		s.uses.forgetReports()
	}
	s.reportUses()
	return nil
}

// CheckBucket finds out whether the bucket answers, and fills it again with what this
// process has used if it has been emptied. A server calls it every few seconds.
func (s *Store) CheckBucket(ctx context.Context) {
	if s.outages != nil {
		_ = s.checkBucket(ctx, probing) // the log and [Store.BucketTrouble] have any failure
	}
}

// BucketTrouble returns what is known to be wrong with the bucket now, or nil.
func (s *Store) BucketTrouble() error {
	if s.outages == nil {
		return nil
	}
	return s.outages.trouble()
}

func (s *Store) silenceKey() string { return layout.Silent(s.Bucket.String()) }

// noteSilence tells the next processes on this folder whether the bucket hangs, so
// that a run of many short ones, as beneath exec, waits for it only once.
func (s *Store) noteSilence(ctx context.Context) {
	switch trouble := s.outages.trouble(); {
	case trouble == nil:
		s.Optional(s.Disk.Delete(ctx, s.silenceKey()))
	case s.outages.foundSilent():
		s.outages.report(trouble)
		s.Optional(s.put(ctx, s.silenceKey(), nil))
		s.Touch(s.silenceKey())
	}
}
