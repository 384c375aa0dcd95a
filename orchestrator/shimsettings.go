package orchestrator

import (
	"encoding/json"
	"net/url"
	"path/filepath"
	"time"
)

// shimSettings is the file through which [Exec] hands its options to the shims.
// It holds all of [Options], so a new setting needs no line here, and no secret.
type shimSettings struct {
	Options
	Server  string // in place of Options.Server, which JSON cannot carry whole
	Derived derived
}

// encodeForShims makes paths absolute, since each shim starts in its own folder.
func (o Options) encodeForShims(cacheDir string) ([]byte, error) {
	o.CacheDir, o.derived.ExecStarted = cacheDir, time.Now()
	o.Storage.AccessKey, o.Storage.SecretKey = "", "" // these go through the environment
	if o.Storage.CAFile != "" {
		o.Storage.CAFile, _ = filepath.Abs(o.Storage.CAFile) // the bucket was just opened with it
	}
	settings := shimSettings{Options: o, Derived: o.derived}
	if o.Server != nil {
		settings.Server = o.Server.String()
	}
	return json.Marshal(settings)
}

func decodeShimSettings(text []byte) (Options, error) {
	var settings shimSettings
	err := json.Unmarshal(text, &settings)
	settings.derived = settings.Derived
	if err == nil && settings.Server != "" {
		settings.Options.Server, err = url.Parse(settings.Server)
	}
	return settings.Options, err
}
