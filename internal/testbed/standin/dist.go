package standin

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
)

// KeyFile is where [Provider.Dist] puts the signer's public key.
const KeyFile = "key.asc"

// Dist returns a release's files as goreleaser names them, and [KeyFile]. By default
// it is for this platform and one other, and has a new signer.
func (p Provider) Dist() (files map[string][]byte, err error) {
	if p.Platforms == nil {
		p.Platforms = []string{ThisPlatform, "freebsd_arm"}
	}
	if p.Signer == nil {
		if p.Signer, err = NewSigner(); err != nil {
			return nil, err
		}
	}
	program := "terraform-provider-" + path.Base(p.Address) + "_"
	stem := program + p.Version + "_"
	files = map[string][]byte{stem + "manifest.json": []byte(`{"version": 1, "metadata": {"protocol_versions": ["6.0"]}}`)}
	for _, platform := range p.Platforms {
		if files[stem+platform+".zip"], _, err = p.pack(program+"v"+p.Version, platform); err != nil {
			return nil, err
		}
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(files[name]), name)
	}
	files[stem+"SHA256SUMS"], files[KeyFile] = sums, []byte(p.Signer.public)
	files[stem+"SHA256SUMS.sig"], err = p.Signer.sign(sums)
	return files, err
}
