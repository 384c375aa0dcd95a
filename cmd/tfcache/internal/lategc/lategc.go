// Package lategc puts off a program's first garbage collection. Import it for that effect.
//
// The libraries fill 5 MB of heap before main begins, and Go collects at 4 MB. A shim
// that only passes a command on would spend a fifth of its time on that. Go starts this
// package ahead of those libraries, as long as it imports nothing more than it does.
package lategc

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstPercent has the first collection come at 16 MB.
const firstPercent = 400

func init() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstPercent)
	// The first collection frees this object, which brings the usual setting back.
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
