package remedy

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestOnlyAnAddedRemedyIsSplitOff(t *testing.T) {
	missing := Add(fmt.Errorf("a; b: %w", fs.ErrNotExist), "make it; or do not")
	for err, want := range map[error][2]string{
		missing:                                 {"a; b: file does not exist", "make it; or do not"},
		fmt.Errorf("unit: %w (twice)", missing): {"unit: a; b: file does not exist (twice)", "make it; or do not"},
		errors.New("the file x; y is odd"):      {"the file x; y is odd", ""},
	} {
		if problem, remedy := Split(err); [2]string{problem, remedy} != want {
			t.Errorf("%q gave %q and %q", err, problem, remedy)
		}
	}
	if missing.Error() != "a; b: file does not exist; make it; or do not" || !errors.Is(missing, fs.ErrNotExist) {
		t.Errorf("got %q", missing)
	}
}
