package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// ClientKeyVariable gives the tests' build of tfcache the key with which the stand-in
// signs clients. Only that build reads it, because of trustStandIn.
const ClientKeyVariable = "TESTBED_CLIENT_KEY"

// trustStandIn is a flag for the linker.
const trustStandIn = "-X github.com/tfcache/tfcache/internal/clientrelease.standInVariable=" + ClientKeyVariable

// WithNoClient is the bed's shell on a machine that has tfcache and sh, and no client.
// It takes the stand-in for the clients' makers.
func (b *Bed) WithNoClient() Shell {
	b.t.Helper()
	bin := TempDir(b.t)
	sh, err := exec.LookPath("sh")
	Must(b.t, err)
	Must(b.t, os.Symlink(sh, filepath.Join(bin, "sh")))
	Must(b.t, os.Symlink(Tfcache(b.t), filepath.Join(bin, "tfcache")))
	return b.With("PATH="+bin, ClientKeyVariable+"="+b.Registry.ClientKey())
}

// FakeClient is a release whose program prints its version, and then its arguments.
// It is for this platform and for [OtherClientPlatform].
func FakeClient(command, version string) standin.ClientRelease {
	title := map[string]string{"tofu": "OpenTofu", "terraform": "Terraform"}[command]
	programs := map[string][]byte{}
	for _, platform := range []string{standin.ThisPlatform, OtherClientPlatform} {
		programs[platform] = fmt.Appendf(nil, "#!/bin/sh\necho %s v%s\necho on %s \"$@\"\n", title, version, platform)
	}
	return standin.ClientRelease{Command: command, Version: version, Programs: programs, Tarballs: command == "tofu"}
}

// OtherClientPlatform is one on which no test runs.
const OtherClientPlatform = "solaris_amd64"

// PublishRealClient has the stand-in offer a real client as its maker's release.
func (b *Bed) PublishRealClient(client Client) {
	b.t.Helper()
	program, err := os.ReadFile(client.Path)
	Must(b.t, err)
	command, version, _ := strings.Cut(client.Name, "-")
	release := FakeClient(command, version)
	release.Programs[standin.ThisPlatform], release.Tarballs = program, false
	Must(b.t, b.Registry.PublishClient(release))
}
