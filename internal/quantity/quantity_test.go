package quantity

import (
	"testing"
	"time"
)

func TestSizeSpellings(t *testing.T) {
	for text, want := range map[string]Size{
		"10GB": 10e9, "10 gb": 10e9, "10G": 10e9, "1.5GiB": 3 << 29, "512Mi": 512 << 20, " 42 ": 42,
		"1,5GB": -1, "": -1, "-1GB": -1, "lots": -1, "99EB": -1,
	} {
		got := Size(-1)
		if err := got.Set(text); got != want || (err != nil) != (want < 0) {
			t.Errorf("%q gave %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestDurationSpellings(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "30D": 30 * day, "2 weeks": 14 * day, "1.5d": 36 * time.Hour, "0": 0,
		"30": -1, "": -1, "-1d": -1, "1 month": -1, "999999w": -1,
	} {
		got := Duration(-1)
		if err := got.Set(text); time.Duration(got) != want || (err != nil) != (want < 0) {
			t.Errorf("%q gave %s, %v; want %s", text, got, err, want)
		}
	}
}

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"1h30m", "2 weeks", "0", "1e9d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var d Duration
		if err := d.Set(text); err == nil && d < 0 {
			t.Errorf("%q gave the negative %s", text, d)
		}
	})
}
