// Package quantity reads and prints sizes, durations and counts the way people
// write them.
package quantity

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes. A pointer to one serves as a flag.
type Size int64

// Set reads "10GB", "1.5 GiB", "512Mi", "500m" or a plain number of bytes.
func (s *Size) Set(text string) error {
	// The library drops commas, which would turn "1,5GB" into 15 GB.
	if strings.Contains(text, ",") {
		return fmt.Errorf("%q has a comma, which is ambiguous: write it like 1.5GB or 1500MB", text)
	}
	bytes, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || bytes > math.MaxInt64 {
		return fmt.Errorf("%q is not a size: write it like 500MB, 10GB or 1.5GiB", text)
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string { return humanize.Bytes(uint64(max(s, 0))) }

// Type names the flag's value in help text.
func (*Size) Type() string { return "size" }

// Duration is a length of time. A pointer to one serves as a flag.
type Duration time.Duration

const day = 24 * time.Hour

var (
	durationTerm  = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]+)\s*`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// Set reads "90s", "1h30m", "30d", "2 weeks" or "0".
func (d *Duration) Set(text string) error {
	total, rest := 0.0, strings.ToLower(strings.TrimSpace(text))
	for done := rest == "0"; !done; done = rest == "" {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil || durationUnits[term[2]] == 0 {
			return fmt.Errorf("%q is not a duration: write it like 90s, 1h30m, 30d or 2w", text)
		}
		count, _ := strconv.ParseFloat(term[1], 64) // the pattern admits only numbers
		total, rest = total+count*float64(durationUnits[term[2]]), rest[len(term[0]):]
	}
	if total >= math.MaxInt64 {
		return fmt.Errorf("%q is too long: the most is about 290 years", text)
	}
	*d = Duration(total)
	return nil
}

// String gives whole days as users write them, like "7d".
func (d Duration) String() string {
	if length := time.Duration(d); length > 0 && length%day == 0 {
		return fmt.Sprintf("%dd", length/day)
	}
	return time.Duration(d).String()
}

// Type names the flag's value in help text.
func (*Duration) Type() string { return "duration" }

// Count gives "1 unit" or "3 units".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
