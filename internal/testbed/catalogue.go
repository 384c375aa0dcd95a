package testbed

import (
	"bytes"
	"compress/flate"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// Registry starts a stand-in that holds the [Catalogue], until the test ends.
func Registry(t testing.TB) *standin.Registry {
	t.Helper()
	registry, err := standin.Start(TempDir(t))
	Must(t, err)
	t.Cleanup(registry.Close)
	Must(t, Catalogue(registry, Widget(t)))
	return registry
}

// Catalogue publishes, under every hostname:
//
//	acme/widget       1.0.0 1.2.0 1.3.0              the real program, about 6 MB zipped
//	acme/gadget       1.0.0 1.9.0 1.10.0 2.0.0-beta1
//	acme/widget-beta  1.0.0
//	hashicorp/null    3.2.0 3.2.4 3.3.0 4.0.0-beta1
//	hashicorp/random  3.9.0
//	hashicorp/time    0.14.0
//	unsigned/null     1.0.0                          no signing keys
//	module acme/pet/null 1.0.0                       needs random ~> 3.0 and null < 3.3.0
//
// All but acme/widget are a few bytes that install but do not run, which makes
// them the cheap choice for a test of init alone.
func Catalogue(registry *standin.Registry, widget *standin.Program) (err error) {
	publish := func(provider standin.Provider, versions ...string) {
		for _, provider.Version = range versions {
			err = errors.Join(err, registry.Publish(provider))
		}
	}
	publish(standin.Provider{Address: "acme/widget", Program: widget}, "1.0.0", "1.2.0", "1.3.0")
	publish(standin.Provider{Address: "acme/gadget"}, "1.0.0", "1.10.0", "1.9.0", "2.0.0-beta1")
	publish(standin.Provider{Address: "acme/widget-beta"}, "1.0.0")
	publish(standin.Provider{Address: "hashicorp/null"}, "3.2.0", "3.2.4", "3.3.0", "4.0.0-beta1")
	publish(standin.Provider{Address: "hashicorp/random"}, "3.9.0")
	publish(standin.Provider{Address: "hashicorp/time"}, "0.14.0")
	publish(standin.Provider{Address: "unsigned/null", Unsigned: true}, "1.0.0")
	return errors.Join(err, registry.PublishModule("acme/pet/null", "1.0.0", map[string]string{
		"main.tf": Requires("hashicorp/random ~> 3.0", "hashicorp/null < 3.3.0"),
	}))
}

// Widget is the real provider of acme/widget, for publishing under other names.
func Widget(t testing.TB) *standin.Program {
	t.Helper()
	program, err := widgetProgram()
	Must(t, err)
	return program
}

var widgetProgram = sync.OnceValues(LoadWidget)

// LoadWidget builds the real provider and compresses it.
func LoadWidget() (*standin.Program, error) {
	path, err := build("internal/testbed/widget", "widget", false)
	if err != nil {
		return nil, err
	}
	return LoadProgram(path)
}

// LoadProgram compresses an executable. That takes up to a minute, so the
// result is kept beside it for the next process.
func LoadProgram(path string) (*standin.Program, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	kept, program := filepath.Join(filepath.Dir(path), "."+info.Name()+".deflated"), &standin.Program{}
	if keptInfo, err := os.Stat(kept); err == nil && keptInfo.ModTime().After(info.ModTime()) {
		if raw, err := os.ReadFile(kept); err == nil && gob.NewDecoder(bytes.NewReader(raw)).Decode(program) == nil {
			return program, nil
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if program, err = standin.NewProgram(file); err == nil {
		// A checkout that cannot be written to only costs the time again.
		_ = atomicfile.Stream(kept, 0o644, func(w io.Writer) error { return gob.NewEncoder(w).Encode(program) })
	}
	return program, err
}

// LargeWidget is the real provider, padded with zeros to the size from which a
// package gets the fast plan.
func LargeWidget(t testing.TB) *standin.Program {
	t.Helper()
	program, err := largeWidgetProgram()
	Must(t, err)
	return program
}

var largeWidgetProgram = sync.OnceValues(func() (*standin.Program, error) {
	const size = 100 << 20
	widget, err := widgetProgram()
	if err != nil {
		return nil, err
	}
	padding := bytes.NewReader(make([]byte, size-widget.Size))
	return standin.NewProgram(io.MultiReader(flate.NewReader(bytes.NewReader(widget.Deflated)), padding))
})
