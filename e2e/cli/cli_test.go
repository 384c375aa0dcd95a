// Package cli tests what all commands share: settings, help and errors.
package cli

import (
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestScripts(t *testing.T) { testbed.Scripts(t, "testdata") }
