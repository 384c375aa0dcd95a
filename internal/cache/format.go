package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/tfcache/tfcache/storage"
)

// format is the version of the layout. formatKey holds it, in the folder and in
// the bucket, outside the part that later versions may change.
const (
	format    = 1
	formatKey = "format"
)

// checkFormat refuses a folder or bucket of a later format, and reports whether
// the folder is marked. A mark that is missing or damaged is made again.
func (c *Cache) checkFormat(ctx context.Context) (marked bool, err error) {
	raw, _ := readAll(ctx, c.disk, formatKey)
	if marked, err = knownFormat(raw, "the cache folder "+c.dir, "--cache-dir"); err != nil || c.bucket == nil {
		return marked, err
	}
	raw, err = c.bucket.read(ctx, formatKey)
	if errors.Is(err, storage.ErrUnavailable) {
		return marked, nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	shared, err := knownFormat(raw, "the bucket "+c.bucket.store.String(), "--storage")
	return marked && shared, err
}

func knownFormat(raw []byte, place, flag string) (bool, error) {
	found, _ := strconv.Atoi(strings.TrimSpace(string(raw)))
	if found > format {
		return false, fmt.Errorf("%s has format v%d, and this tfcache reads only v%d; upgrade tfcache, or choose another %s", place, found, format, flag)
	}
	return found == format, nil
}

func (c *Cache) markFormat(ctx context.Context) error {
	err := c.put(ctx, formatKey, []byte(strconv.Itoa(format)+"\n"))
	if err == nil {
		c.upload([]string{formatKey}, nil)
	}
	return err
}
