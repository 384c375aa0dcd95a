package faults

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/storage"
)

// The kinds of calls to a bucket.
const (
	opGet      filesys.Op = "get"
	opDownload filesys.Op = "download" // a part of what a get gives
	opHead     filesys.Op = "head"
	opPut      filesys.Op = "put"
	opSwap     filesys.Op = "swap"
	opDelete   filesys.Op = "delete"
	opList     filesys.Op = "list" // each entry, and the end
)

// Objects are the contents of a bucket in memory. The zero value is empty.
type Objects struct {
	mu      sync.Mutex
	objects map[string]object
	writes  int
}

type object struct {
	storage.Info
	content []byte
}

// Keys lists the keys that hold part, in order.
func (o *Objects) Keys(part string) []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.objects)), func(key string) bool { return !strings.Contains(key, part) })
}

// Empty deletes all.
func (o *Objects) Empty() {
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.objects)
}

func (o *Objects) find(key string) (object, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if found, ok := o.objects[key]; ok {
		return found, nil
	}
	return object{}, fs.ErrNotExist
}

// write makes no condition if version is nil.
func (o *Objects) write(key string, content []byte, version *string) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if version != nil && o.objects[key].Version != *version {
		return "", storage.ErrConflict
	}
	if o.objects == nil {
		o.objects = map[string]object{}
	}
	o.writes++
	info := storage.Info{Key: key, Size: int64(len(content)), Modified: time.Now(), Version: strconv.Itoa(o.writes)}
	o.objects[key] = object{info, content}
	return info.Version, nil
}

// Bucket returns a bucket of these objects, whose calls pass through the injector.
func (in *Injector) Bucket(objects *Objects) storage.Bucket { return bucket{in, objects} }

type bucket struct {
	injector *Injector
	objects  *Objects
}

func (bucket) String() string { return "memory://bucket" }

func (b bucket) call(ctx context.Context, op filesys.Op, key string, do func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return b.injector.around(ctx, InBucket, &filesys.Call{Op: op, Path: key}, do)
}

func (b bucket) find(ctx context.Context, op filesys.Op, key string) (found object, _ error) {
	err := b.call(ctx, op, key, func() (err error) {
		found, err = b.objects.find(key)
		return err
	})
	return found, err
}

func (b bucket) Stat(ctx context.Context, key string) (storage.Info, error) {
	found, err := b.find(ctx, opHead, key)
	return found.Info, err
}

func (b bucket) Get(ctx context.Context, key string) (io.ReadCloser, storage.Info, error) {
	found, err := b.find(ctx, opGet, key)
	if err != nil {
		return nil, storage.Info{}, err
	}
	half := len(found.content) / 2
	gate := readerFunc(func([]byte) (int, error) { return 0, b.call(ctx, opDownload, key, func() error { return io.EOF }) })
	return io.NopCloser(io.MultiReader(bytes.NewReader(found.content[:half]), gate, bytes.NewReader(found.content[half:]))), found.Info, nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (b bucket) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	return b.call(ctx, opPut, key, func() error {
		raw := make([]byte, size)
		_, err := io.ReadFull(content, raw)
		if err == nil {
			_, err = b.objects.write(key, raw, nil)
		}
		return err
	})
}

func (b bucket) Swap(ctx context.Context, key string, content []byte, version string) (next string, _ error) {
	err := b.call(ctx, opSwap, key, func() (err error) {
		next, err = b.objects.write(key, slices.Clone(content), &version)
		return err
	})
	return next, err
}

func (b bucket) Delete(ctx context.Context, key string) error {
	return b.call(ctx, opDelete, key, func() error {
		b.objects.mu.Lock()
		defer b.objects.mu.Unlock()
		delete(b.objects.objects, key)
		return nil
	})
}

func (b bucket) List(ctx context.Context, folder string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		step := func() bool {
			err := b.call(ctx, opList, folder, func() error { return nil })
			if err != nil {
				yield(storage.Info{}, err)
			}
			return err == nil
		}
		for _, key := range b.objects.Keys("") {
			found, err := b.objects.find(key)
			below := folder == "" || strings.HasPrefix(key, strings.TrimSuffix(folder, "/")+"/")
			if err == nil && below && (!step() || !yield(found.Info, nil)) {
				return
			}
		}
		step()
	}
}
