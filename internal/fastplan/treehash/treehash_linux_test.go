package treehash

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/fastplan/records"
)

func TestAnEditThatKeepsSizeAndTimeGivesANewHash(t *testing.T) {
	dir, folder := t.TempDir(), records.In(atomicfile.Folder{Dir: t.TempDir()})
	file := filepath.Join(dir, "program")
	for _, content := range []string{"first", "other", "third"} {
		if err := errors.Join(os.WriteFile(file, []byte(content), 0o755), os.Chtimes(file, time.Unix(1e9, 0), time.Unix(1e9, 0))); err != nil {
			t.Fatal(err)
		}
		want, _ := dirhash.HashDir(dir, "", dirhash.Hash1)
		// Hash until the answer is remembered, which is once the file has settled.
		for remembered := false; !remembered; {
			listing, err := List(dir)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := listing.Hash(t.Context(), folder); string(got) != want || err != nil {
				t.Fatalf("%s: got %s and %v, want %s", content, got, err, want)
			}
			_, remembered = folder.Get(listing.key())
		}
	}
}

func TestAFileThatHasJustChangedIsNotSettled(t *testing.T) {
	fine, coarse := time.Unix(1e9, 5), time.Unix(1e9, 0)
	if (Listing{lastChange: fine}).settled(fine.Add(time.Millisecond)) || !(Listing{lastChange: fine}).settled(fine.Add(time.Second)) {
		t.Error("a time with nanoseconds settles after a tick of the kernel's clock")
	}
	if (Listing{lastChange: coarse}).settled(coarse.Add(time.Second)) {
		t.Error("a time in whole seconds has not settled after one")
	}
}
