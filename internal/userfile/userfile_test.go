package userfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func fileOfSize(t *testing.T, size int64) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, size)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFileIsReadUpToItsLimitAndNoFurther(t *testing.T) {
	if text, err := Read(fileOfSize(t, mebibyte), Settings); err != nil || len(text) != mebibyte {
		t.Errorf("at the limit: %d bytes, %v", len(text), err)
	}
	paths := []string{fileOfSize(t, mebibyte+1)}
	if runtime.GOOS != "windows" {
		paths = append(paths, "/dev/zero")
	}
	for _, path := range paths {
		_, err := ReadText(path, Settings)
		if !errors.Is(err, ErrOverLimit) || !strings.Contains(err.Error(), path+": it is larger than the limit of 1 MiB; check") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestAMissingFileIsNoRefusal(t *testing.T) {
	for _, read := range []func(string, Kind) ([]byte, error){Read, ReadRegular, ReadText} {
		if _, err := read(filepath.Join(t.TempDir(), "none"), Settings); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrOverLimit) {
			t.Errorf("got %v", err)
		}
	}
}

func TestWhatIsNoRegularFileIsLeftUnopened(t *testing.T) {
	if _, err := ReadRegular(os.DevNull, Settings); !errors.Is(err, errNotRegular) {
		t.Errorf("got %v", err)
	}
}

func TestPatternsAreBoundedByWhatTheyExpandTo(t *testing.T) {
	for pattern, refused := range map[string]bool{
		"envs/{dev,prod}/{a,b{1,2}}/**":          false,
		strings.Repeat("{a,b}", 10):              false,
		strings.Repeat("{a,b}", 11):              true,
		strings.Repeat("{a,b}", 100):             true,
		"{x," + strings.Repeat("{,}", 30) + "}":  true,
		"{" + strings.Repeat("a,", 500) + "b}/*": false,
		strings.Repeat(`\{a,b\}`, 30):            false,
		strings.Repeat("**/", 30):                true,
		strings.Repeat("{", 300_000):             true,
	} {
		if err := CheckPattern(pattern); errors.Is(err, ErrOverLimit) != refused {
			t.Errorf("%.60s: %v", pattern, err)
		}
	}
}
