package proof

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
)

// On macOS and Windows a client takes no certificate from a file, so it cannot
// be led to a mirror on loopback. There its quirks about mirrors are inherited.
const canTryMirrors = runtime.GOOS != "darwin" && runtime.GOOS != "windows"

func initFromMirror(ctx context.Context, t *trial) error {
	if !canTryMirrors {
		return nil
	}
	if err := t.initThroughMirror(ctx, ""); err != nil {
		return err
	}
	t.quirks.LocksMirrorArchives = t.locks("acme/mirrored", t.build("acme/mirrored", newVersion).archiveHash())
	return nil
}

func sameFromMirror(ctx context.Context, t *trial) error {
	if !canTryMirrors {
		return nil
	}
	return sameWithFastInit(ctx, t)
}

// initFromTrustedMirror has nothing to compare: a client that obeys the setting
// gets the ordinary init wherever it is used.
func initFromTrustedMirror(ctx context.Context, t *trial) error {
	if !canTryMirrors {
		return nil
	}
	if err := t.initThroughMirror(ctx, "trust_all_hashes = true"); err != nil {
		return err
	}
	t.quirks.TrustsMirrors = t.locks("acme/mirrored", tinyPackage{"mirrored", newVersion, otherPlatform}.archiveHash())
	return nil
}

func (t *trial) initThroughMirror(ctx context.Context, setting string) error {
	method := fmt.Sprintf("network_mirror {\n    url = %q\n    %s\n  }", t.registry.mirror.URL+"/mirror/", setting)
	if err := writeFiles(t.own, files{"mirror.tfrc": t.cliConfig(method)}); err != nil {
		return err
	}
	t.env = t.env.With("TF_CLI_CONFIG_FILE", filepath.Join(t.own, "mirror.tfrc"))
	return t.alone(ctx, files{"main.tf": requires("acme/mirrored ~> 1.0")}, "init")
}
