package throttle

import (
	"slices"
	"testing"
	"time"
)

func TestEachKeyIsLetThroughOnceInAPeriod(t *testing.T) {
	throttle, start := New(time.Hour), time.Unix(0, 0)
	got := []bool{throttle.Allow("a", start), throttle.Allow("a", start.Add(time.Minute)), throttle.Allow("b", start), throttle.Allow("a", start.Add(time.Hour))}
	throttle.Reset("b")
	if got = append(got, throttle.Allow("b", start)); !slices.Equal(got, []bool{true, false, true, true, true}) {
		t.Errorf("got %v", got)
	}
}
