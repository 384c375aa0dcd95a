package orchestrator

import (
	"context"
	"time"

	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/orchestrator/internal/doctor"
)

// Level says how much a [Finding] matters.
type Level string

// The levels.
const (
	LevelOK      Level = "ok"
	LevelWarning Level = "warning" // tfcache works, but not as well as it could
	LevelProblem Level = "problem" // something will fail
)

// Finding is the result of one of [Doctor]'s checks.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	// Remedy is empty at LevelOK.
	Remedy string `json:"remedy,omitempty"`
}

// Doctor checks the client, its CLI config, the cache, disk space, the units'
// links, and any bucket and server that options name. It mends nothing.
func Doctor(ctx context.Context, options Options) (findings []Finding, err error) {
	o, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	for _, f := range doctor.Examine(ctx, doctor.Options{
		Dir: o.Dir, CacheDir: o.CacheDir, ClientPath: o.ClientPath, Install: o.installedForDoctor(), Link: link.Mode(o.Link), Env: o.Env,
		Storage: o.Storage, Server: o.Server, Offline: o.Offline, Transport: outbound.Transport(), Now: time.Now(),
	}) {
		findings = append(findings, Finding{f.Check, Level(f.Level), f.Detail, f.Remedy})
	}
	return findings, ctx.Err()
}
